package nicdriver

import (
	"fmt"
	"slices"
)

// A Release is a kernel's major, minor and patch version. In the table, the zero Release means never.
type Release [3]int

// ParseRelease reads the start of what uname -r prints. What it cannot read counts as old.
func ParseRelease(s string) Release {
	var r Release
	_, _ = fmt.Sscanf(s, "%d.%d.%d", &r[0], &r[1], &r[2])
	return r
}

func (r Release) String() string {
	if r[2] == 0 {
		return fmt.Sprintf("%d.%d", r[0], r[1])
	}
	return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2])
}

// Reaches reports whether a kernel of this release has what came in the release since.
func (r Release) Reaches(since Release) bool {
	return since != Release{} && slices.Compare(r[:], since[:]) >= 0
}
