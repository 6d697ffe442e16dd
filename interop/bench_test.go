//go:build interop

package interop

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The benchmark fails unless MPICH's results are right, and its data crossed the link.
func TestBenchCollectivesBesideMPICH(t *testing.T) {
	labtest.NeedRoot(t)
	need(t, "mpicc.mpich")
	cmd := exec.CommandContext(t.Context(), xnic, "bench", "collectives", "--operations=all", "--sizes=24", "--rounds=1",
		"--duration=1ms", "--json")
	cmd.Stderr = t.Output()
	printed, err := cmd.Output()
	var r bench.CollectiveReport
	if err != nil || json.Unmarshal(printed, &r) != nil || len(r.Rows) != 11 {
		t.Fatalf("%v: %s", err, printed)
	}
	for _, row := range r.Rows {
		if row.Xnic <= 0 || row.MPICH <= 0 && r.CPUs[0] != r.CPUs[1] {
			t.Errorf("a row is %+v", row)
		}
	}
}
