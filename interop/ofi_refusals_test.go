//go:build interop

package interop

import (
	"path/filepath"
	"strings"
	"testing"
)

// refusedWith runs a job that xnic run must refuse, and returns the commands that it suggests.
func (c *cluster) refusedWith(argv ...string) (commands string) {
	c.t.Helper()
	o := c.try(append([]string{xnic, "run", "--mpi", "--hosts", strings.Join(c.names(), ",")}, argv...)...)
	_, commands, found := strings.Cut(o.stderr, "Start it with Open MPI's mpirun:\n")
	if o.status != 1 || o.stdout != "" || !found || strings.Contains(commands, "XNIC_JOB_KEY") {
		c.t.Fatal(o)
	}
	return commands
}

func TestOFIOpenMPIIsRefusedWithALineThatWorks(t *testing.T) {
	c := newOFICluster(t, 2)
	c.env = append(c.env, "PATH="+filepath.Dir(xnic)+":"+strings.TrimPrefix(c.env[0], "PATH="))
	c.startSSH()
	c.prepareOpenMPI()

	// The file of NetPIPE shows the library, but that of Python does not.
	c.refusedWith(need(t, "NPopenmpi"))
	script, err := filepath.Abs("testdata/exchange.py")
	check(t, err)
	python := []string{"-n", "1", need(t, "/usr/bin/python3"), "-m", "mpi4py", script}
	commands := c.refusedWith(append(append(python, ":"), python...)...)

	o := c.try("sh", "-ec", commands)
	if o.status != 0 || o.stdout != "checked [0, 1]\n" {
		t.Fatalf("%s: %v", commands, o)
	}
	expectXDP(t, endpointReports(t, o.stderr, 2), 200)
}

func TestOpenMPISingletonsRunWhereTheyAreMeant(t *testing.T) {
	c := newCluster(t, 1)
	c.prepareOpenMPI()
	python := []string{need(t, "/usr/bin/python3"), "-c", "from mpi4py import MPI; print(MPI.COMM_WORLD.size)"}
	if out := c.run(c.xnicRun(1, python...)...); out != "1\n" {
		t.Errorf("one rank printed %q", out)
	}
	// Two of Open MPI's daemons that start at once can collide in its folder.
	c.env = append(c.env, "OMPI_MCA_ess_singleton_isolated=1")
	if out := c.run(c.xnicRun(2, append([]string{"--open-mpi-singletons"}, python...)...)...); out != "1\n1\n" {
		t.Errorf("two ranks printed %q", out)
	}
}
