//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The benchmark fails unless the contents are right, and each transport's data crossed the link.
// hpcc and the applications are left out, which take longer than any other test of the provider.
func TestOFIBenchRunsEveryTransport(t *testing.T) {
	labtest.NeedRoot(t)
	cmd := exec.CommandContext(t.Context(), xnic, "bench", "mpi", "--mpicc", built(t, "mpich/bin/mpicc"),
		"--sizes=8,64K", "--rounds=1", "--hpcc-rounds=0", "--app-rounds=0", "--duration=1ms", "--json")
	cmd.Env = append(os.Environ(), "FI_PROVIDER_PATH="+built(t, ""))
	cmd.Stderr = t.Output()
	printed, err := cmd.Output()
	var r bench.MPIReport
	if err != nil || json.Unmarshal(printed, &r) != nil || len(r.Sizes) != 2 || len(r.Bursts) != 4 || r.Traffic.XDP == 0 {
		t.Fatalf("%v: %s", err, printed)
	}
	for _, c := range []bench.Comparison{r.Sizes[0].Latency, r.Sizes[0].MessageRate, r.Sizes[1].Allreduce, r.Bursts[3].Delay} {
		if min(c.Xnic, c.TCP, c.UCX, c.Gain) <= 0 {
			t.Errorf("a row is %+v", c)
		}
	}
}
