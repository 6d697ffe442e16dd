//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// prepareOpenMPI suits it to hosts that have the same few cores and the same /tmp.
func (c *cluster) prepareOpenMPI() {
	c.write(".openmpi/mca-params.conf", "hwloc_base_binding_policy = none\nmpi_yield_when_idle = 1\norte_tmpdir_base = "+c.home+"\n")
	c.env = append(c.env, "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
}

// mpirun runs a rank on each node, and checks that AF_XDP carried so many packets for each.
func (c *cluster) mpirun(packets uint64, argv ...string) outcome {
	c.t.Helper()
	c.startSSH()
	c.prepareOpenMPI()
	flags := strings.Fields("--mca pml cm --mca mtl ofi --mca osc sm,pt2pt " +
		"-x FI_PROVIDER=xnic -x FI_PROVIDER_PATH -x FI_XNIC_REPORT -x IPATH_NO_BACKTRACE")
	line := append([]string{
		need(c.t, "mpirun.openmpi"), "--host", strings.Join(c.names(), ","),
		"-x", "XNIC_KEY_FILE=" + c.keyFile(),
	}, flags...)
	o := c.try(append(line, argv...)...)
	if o.status != 0 {
		c.t.Fatal(o)
	}
	expectXDP(c.t, endpointReports(c.t, o.stderr, len(c.names())), packets)
	return o
}

func TestOFIOpenMPIPassesHPCC(t *testing.T) {
	c := newOFICluster(t, 4)
	input, err := os.ReadFile("testdata/hpccinf.txt")
	check(t, err)
	c.write("hpccinf.txt", string(input))
	c.mpirun(1000, need(t, "hpcc"))
	results := c.read("hpccoutf.txt")
	for _, want := range []string{
		"Success=1", "CommWorldProcs=4", "MPIRandomAccess_Errors=0", "MPIRandomAccess_LCG_Errors=0",
		"PTRANS_residual=0",
	} {
		if !strings.Contains(results, "\n"+want+"\n") {
			t.Errorf("the results lack %s", want)
		}
	}
	if t.Failed() || !strings.Contains(results, "PASSED") || regexp.MustCompile(`FAILED|\(failed\)`).MatchString(results) {
		t.Error(results)
	}
}

func TestOFIOpenMPIPassesNetPIPE(t *testing.T) {
	const largest = 1 << 20
	c := newOFICluster(t, 2)
	o := c.mpirun(largest/1500, need(t, "NPopenmpi"), "-i", "-n", "3", "-u", strconv.Itoa(largest), "-o", c.path("np.out"))
	if all := o.stdout + o.stderr; strings.Count(all, "Integrity check passed") < 30 || strings.Contains(all, "check failed") {
		t.Error(o)
	}
}

func TestOFIOpenMPIRunsPython(t *testing.T) {
	script, err := filepath.Abs("testdata/exchange.py")
	check(t, err)
	// With -m mpi4py, an exception ends the job.
	if o := newOFICluster(t, 2).mpirun(200, need(t, "/usr/bin/python3"), "-m", "mpi4py", script); o.stdout != "checked [0, 1]\n" {
		t.Error(o)
	}
}
