package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

func TestBenchPaths(t *testing.T) {
	var r bench.PathsReport
	runStudy(t, &r, "TCP cubic", "paths", "--workloads=spraying,reverse-cubic,join", "--contenders=xnic,cubic", "--duration=160ms")
	if len(r.Scenarios) != 3 {
		t.Fatalf("the report is\n%v", r)
	}
	for _, s := range r.Scenarios {
		for _, row := range s.Rows {
			// A message alone takes more than 40 packets.
			if row.Path.Delivered < 40 || row.Path.Delayed == 0 || (row.Path.Reordered > 0) != (s.Workload == "spraying") {
				t.Errorf("in %s, the path of %s counted %+v", s.Workload, row.Contender, row.Path)
			}
		}
	}

	dir := t.TempDir()
	saved := filepath.Join(dir, "paths.json")
	text, err := json.Marshal(r)
	check(t, err)
	check(t, os.WriteFile(saved, text, 0o666))
	output(t, command(t, "bench", "draw", saved, dir), (*exec.Cmd).Run)
	svg, err := os.ReadFile(filepath.Join(dir, "paths.svg"))
	check(t, err)
	if !strings.Contains(string(svg), "TCP cubic") || !strings.Contains(string(svg), "flow 4") {
		t.Error("the plot lacks a contender or a flow")
	}
}
