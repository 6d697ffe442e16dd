//go:build linux && !portable

package cpuquota

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	mountsV2 = "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
	mountsV1 = "2 1 0:2 / /cpu rw - cgroup cgroup rw,cpu\n3 1 0:3 / /acct rw - cgroup cgroup rw,cpuacct\n" +
		"4 1 0:4 / /set rw - cgroup cgroup rw,cpuset\n5 1 0:5 / /cg rw - cgroup2 cgroup2 rw\n"
	mountsContainer = `2 1 0:2 /a\040b /c\040g rw - cgroup cgroup rw,cpu,cpuacct` + "\n"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenOnFakeTrees(t *testing.T) {
	files := map[string]string{
		"cg/a/cpu.max": "50000 100000", "cg/a/cpu.stat": "usage_usec 1\nuser_usec 9",
		"cg/a/free/cpu.max":  "max 100000",
		"cg/a/loose/cpu.max": "20000 10000",
		"cg/a/equal/cpu.max": "5000 10000",
		"cg/a/tight/cpu.max": "50000 200000", "cg/a/tight/cpu.stat": "usage_usec 2",
		"cg/all/cpu.max": "400000 100000",
		"cg/bad/cpu.max": "50000 0",

		"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000",
		"cpu/a/cpu.cfs_quota_us": "150000", "cpu/a/cpu.cfs_period_us": "100000",
		"acct/cpuacct.usage": "3", "acct/a/cpuacct.usage": "4", "acct/a/b/cpuacct.usage": "5",

		"c g/cpu.cfs_quota_us": "100000", "c g/cpu.cfs_period_us": "100000", "c g/cpuacct.usage": "6",
	}
	const ownTime = -1
	for _, c := range []struct {
		name, groups, mounts string
		cpus                 float64
		used                 time.Duration
	}{
		{"no cgroups", "", "", 0, 0},
		{"not mounted", "0::/a", "", 0, 0},
		{"no quota", "0::/", mountsV2, 0, 0},
		{"a quota of every CPU", "0::/all", mountsV2, 0, 0},
		{"a malformed quota", "0::/bad", mountsV2, 0, 0},
		{"outside the namespace", "0::/../cg/a", mountsV2, 0, 0},
		{"an ancestor's quota", "0::/a/free", mountsV2, 0.5, 1000},
		{"a tighter ancestor", "0::/a/loose", mountsV2, 0.5, 1000},
		{"an equal ancestor", "0::/a/equal", mountsV2, 0.5, 1000},
		{"a looser ancestor", "0::/a/tight", mountsV2, 0.25, 2000},
		{"v1 without a quota", "1:cpu:/\n0::/a", mountsV1, 0, 0},
		{"v1", "3:cpuset:/\n2:cpuacct:/a/b\n1:cpu:/a/b\n0::/", mountsV1, 1.5, 4},
		{"v1 counted elsewhere", "2:cpuacct:/\n1:cpu:/a/b", mountsV1, 1.5, ownTime},
		{"v1 not counted", "1:cpu:/a", mountsV1, 1.5, ownTime},
		{"a container's mount", "1:cpu,cpuacct:/a b/c", mountsContainer, 1, 6},
		{"another container's mount", "1:cpu,cpuacct:/a bc", mountsContainer, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := t.TempDir()
			files["proc/self/cgroup"] = c.groups
			files["proc/self/mountinfo"] = c.mounts
			for name, text := range files {
				path := filepath.Join(root, name)
				check(t, os.MkdirAll(filepath.Dir(path), 0o700))
				check(t, os.WriteFile(path, []byte(text+"\n"), 0o600))
			}
			before, _ := processTime()
			m := openUnder(root, 4)
			if (m == nil) != (c.cpus == 0) {
				t.Fatalf("the meter is %+v, want one for %v CPUs", m, c.cpus)
			}
			if m == nil {
				return
			}
			counted := m.used == c.used || c.used == ownTime && m.used >= before
			if m.bucket.quota.cpus() != c.cpus || !counted {
				t.Errorf("%v CPUs and %v used, want %v and %v", m.bucket.quota.cpus(), m.used, c.cpus, c.used)
			}
			allocations := testing.AllocsPerRun(10, func() {
				m.due.Store(0)
				m.Spare()
			})
			if allocations != 0 {
				t.Errorf("a sample allocates %v times", allocations)
			}
		})
	}
}

func FuzzParseUsage(f *testing.F) {
	f.Add("usage_usec 12\nuser_usec 5\n", uint32(7))
	f.Fuzz(func(t *testing.T, text string, n uint32) {
		_, _ = parseUsage([]byte(text))
		used, err := parseUsage(fmt.Appendf(nil, "usage_usec %d\n%s", n, text))
		if err != nil || used != time.Duration(n)*time.Microsecond {
			t.Errorf("%d µs read as %v, %v", n, used, err)
		}
	})
}

// childGroups names the cgroups that the test's child process joins.
const childGroups = "CPUQUOTA_TEST_GROUPS"

func TestRealCgroup(t *testing.T) {
	if os.Getenv(childGroups) != "" {
		spinInGroups(t, filepath.SplitList(os.Getenv(childGroups)))
		return
	}
	for _, controllers := range [][]string{{"cpu"}, {"cpu", "cpuacct"}} {
		t.Run(strings.Join(controllers, ","), func(t *testing.T) {
			var dirs []string
			for _, controller := range controllers {
				dirs = append(dirs, makeGroup(t, controller))
			}
			v1 := os.WriteFile(filepath.Join(dirs[0], "cpu.cfs_quota_us"), []byte("50000"), 0)
			if v1 != nil && os.WriteFile(filepath.Join(dirs[0], "cpu.max"), []byte("50000"), 0) != nil {
				t.Skip("the new cgroup has no CPU controller")
			}
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestRealCgroup$", "-test.v")
			child.Env = append(os.Environ(), childGroups+"="+strings.Join(dirs, ":"))
			output, err := child.CombinedOutput()
			t.Logf("%s%s", output, readFile(dirs[0], "cpu.stat"))
			check(t, err)
		})
	}
}

// makeGroup makes a cgroup below the process's own, until the test ends.
func makeGroup(t *testing.T, controller string) string {
	own, ok := findGroup(readFile("/proc/self", "cgroup"), readFile("/proc/self", "mountinfo"), controller)
	if !ok {
		t.Skip("no cgroup is mounted for", controller)
	}
	dir := filepath.Join(own.dir(), "xnic-test-"+strconv.Itoa(os.Getpid()))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = os.Remove(dir) }) // Two controllers may share the directory.
	return dir
}

// spinInGroups spins whenever it may, under a quota of half a CPU.
func spinInGroups(t *testing.T, dirs []string) {
	for _, dir := range dirs {
		check(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(os.Getpid())), 0))
	}
	m := Open()
	if m == nil || m != Open() {
		t.Fatal("the process does not have one meter")
	}
	before := m.used
	for m.used-before < 3*period {
		if !m.Spare() {
			time.Sleep(time.Millisecond)
		}
	}
	// A virtual CPU that its host stops is charged for the pause, so the kernel's count of throttled
	// periods is only logged. The average holds however the process is scheduled.
	if share := float64(m.used-before) / float64(m.sampled); share > 0.45 {
		t.Errorf("it used %.2f CPUs, of a quota of 0.5", share)
	}
}
