//go:build interop

package interop

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const jobsManual = "../docs/jobs.md"

// runJobsLine runs a line of the manual, with ./prog as a ring.
func (c *cluster) runJobsLine(pattern string) string {
	c.t.Helper()
	check(c.t, os.Chmod(c.write("prog", "#!/bin/sh\nexec "+quote(rankProgram, "ring")), 0o700))
	return c.run("bash", "-c", quoted(c.t, jobsManual, "("+pattern+")"))
}

func TestLaunchersWithoutPMI(t *testing.T) {
	c := newCluster(t, 3)
	c.startSlurm()
	c.startSSH()
	c.prepareOpenMPI()
	c.link("mpirun", need(t, "mpirun.openmpi"))
	if o := c.try("srun", "--nodes=2", rankProgram, "ring"); o.status == 0 || !strings.Contains(o.stderr, "xnic keygen -o") {
		t.Errorf("with no key: %v", o)
	}
	c.env = append(c.env, "XNIC_KEY_FILE="+c.keyFile(), "XNIC_JOIN_TIMEOUT=30s")

	expectRing(t, c.runJobsLine("srun .*"), c.names())
	// The step's first node is not the allocation's.
	expectRing(t, c.run("salloc", "--nodes=3", "srun", "--nodes=2", "--nodelist=n[2-3]", rankProgram, "ring"), []string{"n2", "n3"})
	expectRing(t, c.runJobsLine("mpirun .*"), c.names())
	expectRing(t, c.run("salloc", "--nodes=3", "mpirun", rankProgram, "ring"), c.names())
	expectRing(t, c.runJobsLine("for i in .*"), c.names())
	if out := c.run("mpirun", "--oversubscribe", "-n", "3", rankProgram, "ring"); strings.Count(out, `"Size":3`) != 3 {
		t.Errorf("mpirun on one host:\n%s", out)
	}

	// Without --kill-on-bad-exit, srun leaves the others running.
	o := c.try("srun", "--nodes=3", rankProgram, "die")
	if o.status == 0 || strings.Count(o.stderr, "on n3) has exited without Close") != 2 {
		t.Errorf("after a rank has died: %v", o)
	}
	o = c.try("mpirun", "--host", "n2,n1", "-x", "XNIC_KEY_FILE", "-x", "XNIC_RENDEZVOUS=n3:7400", rankProgram, "ring")
	if o.status == 0 || !strings.Contains(o.stderr, "rank 0 runs on n2, which does not have the address n3:7400") {
		t.Errorf("with rank 0 elsewhere: %v", o)
	}
	awaitNone(t, rankProgram)
}

// The processes have the variables of pods. Rank 0's name resolves only after they have started.
func TestAnIndexedJob(t *testing.T) {
	c := newCluster(t, 2)
	c.env = append(c.env, "XNIC_KEY_FILE="+c.keyFile(), "XNIC_SIZE=2", "XNIC_RENDEZVOUS=ring-0.ring:7400")
	c.write("etc/nsswitch.conf", "hosts: files\n")
	pod := func(index int, mode string) []string {
		script := `mount -n --bind "$HOME/etc/nsswitch.conf" /etc/nsswitch.conf && exec "$@"`
		return []string{"sh", "-c", script, "sh", "env", fmt.Sprint("JOB_COMPLETION_INDEX=", index), rankProgram, mode}
	}
	leader := c.start("0.log", 1, pod(0, "listen")...)
	eventually(t, "rank 0's port", func() bool {
		sockets, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/udp6", leader.Pid))
		return strings.Contains(string(sockets), fmt.Sprintf(":%04X ", 7400))
	})
	c.write("etc/hosts", c.read("etc/hosts")+c.addrs()[0]+" ring-0.ring\n")
	c.start("1.log", 2, pod(1, "listen")...)
	c.awaitLog("0.log", "joined")
	c.awaitLog("1.log", "joined")

	if o := c.try(pod(0, "listen")...); o.status == 0 || !strings.Contains(o.stderr, "rank 0 has come to ring-0.ring:7400 twice") {
		t.Errorf("a second rank 0, on another host: %v", o)
	}
	check(t, leader.Kill())
	c.awaitLog("1.log", "rank 0, at ring-0.ring:7400, has exited without Close")
}
