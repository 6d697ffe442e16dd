package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestBenchmarkRunsEveryWorkload(t *testing.T) {
	labtest.NeedRoot(t)
	self, err := os.Executable()
	check(t, err)
	saved := filepath.Join(t.TempDir(), "report.json")
	cmd := exec.CommandContext(t.Context(), self,
		"--rounds=1", "--duration=20ms", "--callers=2", "--sizes=32K", "--placements=pinned", "--save", saved)
	cmd.Env = append(os.Environ(), roleVariable+"="+commandRole)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	text, err := os.ReadFile(saved)
	check(t, err)
	var report bench.TrialReport
	check(t, json.Unmarshal(text, &report))
	if len(report.Workloads) != len(workloads) {
		t.Errorf("the report has %d workloads, not %d", len(report.Workloads), len(workloads))
	}
	for _, w := range report.Workloads {
		if w.Figures[0].Xnic <= 0 || w.Figures[0].Baseline <= 0 || w.Traffic.Client.XDP == 0 || w.Traffic.Server.XDP == 0 {
			t.Errorf("a figure or a counter is missing: %+v", w)
		}
	}
}
