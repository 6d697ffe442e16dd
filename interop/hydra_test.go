//go:build interop

package interop

import (
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestHydra(t *testing.T) {
	for mode, flags := range map[string][]string{"PMI_FD": nil, "PMI_PORT": {"-pmi-port"}} {
		t.Run(mode, func(t *testing.T) {
			c := newCluster(t, 3)
			mpiexec := func(args ...string) []string {
				argv := []string{
					need(t, "mpiexec.hydra"), "-launcher", "rsh", "-launcher-exec", c.labShell(),
					"-hosts", strings.Join(c.addrs(), ","), "-n", strconv.Itoa(len(c.addrs())),
				}
				return append(append(argv, flags...), args...)
			}
			if env := c.run(mpiexec("env")...); strings.Count(env, mode+"=") != len(c.addrs()) {
				t.Fatalf("Hydra does not set %s:\n%s", mode, env)
			}
			expectRing(t, c.run(mpiexec(rankProgram, "ring")...), c.addrs())

			if o := c.try(mpiexec(rankProgram, "abort")...); o.status != abortStatus {
				t.Errorf("after Abort(%d): %v", abortStatus, o)
			}
			awaitNone(t, rankProgram)
		})
	}
}

func TestBenchLaunchIncludesHydra(t *testing.T) {
	labtest.NeedRoot(t)
	need(t, "mpiexec.hydra")
	cmd := exec.Command(xnic, "bench", "launch", "--hosts=4", "--ring=4", "--login=10ms", "--rounds=1", "--json")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	check(t, err)
	var r bench.LaunchReport
	check(t, json.Unmarshal(out, &r))
	if r.PMI.Hydra < r.Login.Seconds() {
		t.Errorf("the report is %s", out)
	}
}
