package main

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func collectives(t *testing.T, launcher []string, flags ...string) (r bench.CollectiveReport) {
	t.Helper()
	args := slices.Concat(launcher, []string{"bench", "collectives", "--rounds=1", "--duration=1ms", "--json"}, flags)
	check(t, json.Unmarshal([]byte(output(t, command(t, args...), (*exec.Cmd).Run)), &r))
	for _, row := range r.Rows {
		if row.Xnic <= 0 {
			t.Errorf("a row is %+v", row)
		}
	}
	return r
}

func TestBenchCollectivesAsAJob(t *testing.T) {
	r := collectives(t, []string{"run", "-n", "3", binary}, "--operations=all", "--algorithms=all", "--sizes=24")
	if r.Ranks != 3 || r.Hosts != 1 || len(r.Rows) != 28 || r.Traffic.Shared == 0 || !strings.Contains(r.String(), "neighbour-exchange") {
		t.Errorf("the report is\n%v", r)
	}
}

func TestBenchCollectivesInLab(t *testing.T) {
	labtest.NeedRoot(t)
	r := collectives(t, nil, "--sizes=8") // without PATH, so without MPICH
	if r.Hosts != 2 || len(r.Rows) != 4 || r.Traffic.XDP <= r.Traffic.Kernel || r.Rows[0].MPICH != 0 ||
		!strings.Contains(r.String(), "MPICH did not run") {
		t.Errorf("the report is\n%v", r)
	}
}

func TestBenchCollectivesNamesBadInput(t *testing.T) {
	for flag, want := range map[string]string{
		"--sizes=12": "multiple of 8", "--operations=sum": "no collective", "--algorithms=tree": "pairwise",
		"--operations=": "name an operation",
	} {
		if said, err := command(t, "bench", "collectives", flag).CombinedOutput(); err == nil || !strings.Contains(string(said), want) {
			t.Errorf("%s gives %v: %s", flag, err, said)
		}
	}
}
