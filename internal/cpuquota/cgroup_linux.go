//go:build linux && !portable

package cpuquota

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A group is a cgroup in a mounted hierarchy. See cgroups(7).
type group struct {
	v2         bool
	path       string // within the hierarchy
	mountRoot  string // the topmost group that the mount shows: path or an ancestor
	mountPoint string
}

func (g group) dir() string {
	return filepath.Join(g.mountPoint, strings.TrimPrefix(g.path, g.mountRoot))
}

// findGroup returns the process's group for a controller, given /proc/self/cgroup and /proc/self/mountinfo.
func findGroup(groups, mounts, controller string) (group, bool) {
	g := parseMembership(groups, controller)
	// A group outside the process's cgroup namespace has a path that starts with "/..".
	if !filepath.IsAbs(g.path) || filepath.Clean(g.path) != g.path {
		return g, false
	}
	// A later mount hides an earlier one at the same place.
	for _, line := range slices.Backward(strings.Split(mounts, "\n")) {
		before, after, _ := strings.Cut(line, " - ")
		mount := strings.Split(before, " ")     // ID, parent, device, root, mount point, ...
		filesystem := strings.Split(after, " ") // type, source, options
		if len(mount) < 5 || len(filesystem) < 3 {
			continue
		}
		matches := filesystem[0] == "cgroup" && listed(filesystem[2], controller)
		if g.v2 {
			matches = filesystem[0] == "cgroup2"
		}
		g.mountRoot = unescape(mount[3])
		g.mountPoint = unescape(mount[4])
		shown := g.mountRoot == "/" || filepath.IsAbs(g.mountRoot) && strings.HasPrefix(g.path+"/", g.mountRoot+"/")
		if matches && shown {
			return g, true
		}
	}
	return g, false
}

// parseMembership reads /proc/self/cgroup. A controller belongs to version 2 unless version 1 has it.
func parseMembership(groups, controller string) group {
	var unified group
	for line := range strings.SplitSeq(groups, "\n") {
		fields := strings.SplitN(line, ":", 3) // hierarchy, controllers, path
		switch {
		case len(fields) < 3:
		case listed(fields[1], controller):
			return group{path: fields[2]}
		case fields[0] == "0":
			unified = group{v2: true, path: fields[2]}
		}
	}
	return unified
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }

// unescape undoes the octal escapes in a path from mountinfo. A malformed path becomes empty.
func unescape(path string) string {
	path, _ = strconv.Unquote(`"` + strings.ReplaceAll(path, `"`, `\"`) + `"`)
	return path
}

// tightest returns the group with the lowest quota among g and its visible ancestors, or a zero quota.
// Of two equal quotas the ancestor's is reached first, since more processes share it.
func (g group) tightest(root string) (limited group, lowest quota) {
	for {
		q, ok := g.readQuota(root)
		if ok && (lowest == quota{} || q.cpus() <= lowest.cpus()) {
			limited = g
			lowest = q
		}
		if g.path == g.mountRoot {
			return limited, lowest
		}
		g.path = filepath.Dir(g.path)
	}
}

func (g group) readQuota(root string) (quota, bool) {
	dir := filepath.Join(root, g.dir())
	if g.v2 {
		return parseQuota(readFile(dir, "cpu.max"))
	}
	return parseQuota(readFile(dir, "cpu.cfs_quota_us") + " " + readFile(dir, "cpu.cfs_period_us"))
}

// parseQuota reads a quota and a period in microseconds. A quota of "max" or -1 is none.
func parseQuota(text string) (quota, bool) {
	// 32 bits hold over 4,000 CPUs at the longest period, so a larger quota is as good as none.
	var runtime, period uint32
	_, err := fmt.Sscan(text, &runtime, &period)
	q := quota{runtime: time.Duration(runtime) * time.Microsecond, period: time.Duration(period) * time.Microsecond}
	return q, err == nil && runtime > 0 && period > 0
}

// readFile returns a file's text. A file that cannot be read is empty, and so sets no quota.
func readFile(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}
