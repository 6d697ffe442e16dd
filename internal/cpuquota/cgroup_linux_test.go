//go:build linux && !portable

package cpuquota

import (
	"path/filepath"
	"strings"
	"testing"
)

func FuzzFindGroup(f *testing.F) {
	f.Add("0::/a/b\n", mountsV2)
	f.Add("2:cpuacct:/a\n1:cpu:/a\n", mountsV1)
	f.Add("1:cpu,cpuacct:/a b/c\n", mountsContainer)
	f.Fuzz(func(t *testing.T, groups, mounts string) {
		g, ok := findGroup(groups, mounts, "cpu")
		if !ok {
			return
		}
		for range strings.Count(g.path, "/") {
			if g.path != g.mountRoot {
				g.path = filepath.Dir(g.path)
			}
		}
		if g.path != g.mountRoot {
			t.Errorf("the walk up never reaches %q", g.mountRoot)
		}
	})
}

func FuzzParseQuota(f *testing.F) {
	f.Add("50000 100000\n")
	f.Add("max 100000\n")
	f.Add("-1\n 100000\n")
	f.Fuzz(func(t *testing.T, text string) {
		q, ok := parseQuota(text)
		if ok && (q.runtime <= 0 || q.period <= 0) {
			t.Errorf("it reads as %+v", q)
		}
	})
}
