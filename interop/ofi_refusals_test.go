//go:build interop

package interop

import (
	"path/filepath"
	"strings"
	"testing"
)

// listHostsWithLogins writes the hostfile for refusedWith, in which n1 has a user and n2 a port. It follows startSSH.
func (c *cluster) listHostsWithLogins() {
	c.start(portLog, 2, need(c.t, "sshd"), "-D", "-e", "-f", c.path("sshd_config"), "-p", "2222",
		"-o", "AuthorizedKeysFile="+c.path(".ssh/id_ed25519.pub"))
	c.awaitLog(portLog, "Server listening on 0.0.0.0")
	c.write("hostfile", "n1 user=root\nn2 port=2222\n")
}

const portLog = "sshd-port.log"

// runSuggestion runs what refusedWith has returned, which must print stdout and log in to n2 at its port.
func (c *cluster) runSuggestion(commands, stdout string, endpoints int) []endpointReport {
	c.t.Helper()
	logins := strings.Count(c.read(portLog), "Accepted")
	o := c.try("sh", "-ec", commands)
	if o.status != 0 || o.stdout != stdout || strings.Count(c.read(portLog), "Accepted") == logins {
		c.t.Fatalf("%s: %v", commands, o)
	}
	return endpointReports(c.t, o.stderr, endpoints)
}

// refusedWith runs a job that xnic run must refuse, and returns the commands that it suggests.
func (c *cluster) refusedWith(argv ...string) (commands string) {
	c.t.Helper()
	o := c.try(append([]string{xnic, "run", "--mpi", "--hostfile", c.path("hostfile")}, argv...)...)
	_, commands, found := strings.Cut(o.stderr, "Start it with Open MPI's mpirun:\n")
	if o.status != 1 || o.stdout != "" || !found || strings.Contains(commands, "XNIC_JOB_KEY") {
		c.t.Fatal(o)
	}
	return commands
}

func TestOFIOpenMPIIsRefusedWithALineThatWorks(t *testing.T) {
	c := newOFICluster(t, 2)
	c.env = append(c.env, "TMPDIR="+c.home, "PATH="+filepath.Dir(xnic)+":"+strings.TrimPrefix(c.env[0], "PATH="))
	c.startSSH()
	c.prepareOpenMPI()
	c.listHostsWithLogins()

	// The file of NetPIPE shows the library, but that of Python does not.
	c.refusedWith(need(t, "NPopenmpi"))
	script, err := filepath.Abs("testdata/exchange.py")
	check(t, err)
	python := []string{"-n", "1", need(t, "/usr/bin/python3"), "-m", "mpi4py", script}
	commands := c.refusedWith(append(append(python, ":"), python...)...)
	expectXDP(t, c.runSuggestion(commands, "checked [0, 1]\n", 2), 200)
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
