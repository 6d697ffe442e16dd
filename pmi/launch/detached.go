package launch

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// tag returns the variable that marks the ranks of a node, and all that descends from them.
// It finds a process that has left its rank's group, as one under timeout or setsid has.
func (j *job) tag(node int) string { return fmt.Sprintf("XNIC_RUN_TAG=%s-%d", j.Name, node) }

// killTagged kills every process that has tag in its environment. It looks again until it
// finds no new one, since any of them may have forked meanwhile.
func killTagged(tag string) {
	killed := map[int]bool{}
	for before := -1; len(killed) > before; {
		before = len(killed)
		entries, _ := os.ReadDir("/proc") // Without it there is no way to find them.
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err == nil && !killed[pid] && killIfTagged(pid, tag) {
				killed[pid] = true
			}
		}
	}
}

func killIfTagged(pid int, tag string) (killed bool) {
	// The handle is taken first, so that the signal cannot reach a later owner of the number.
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	if err != nil || !slices.Contains(strings.Split(string(environment), "\x00"), tag) {
		return false
	}
	return process.Kill() == nil
}
