//go:build interop

package interop

import (
	"os"
	"slices"
	"strings"
	"testing"

	api "github.com/xnic-net/xnic"
)

const mpiManual = "../docs/mpi.md"

// link puts a program on the cluster's PATH under a name.
func (c *cluster) link(name, program string) {
	check(c.t, os.MkdirAll(c.path("bin"), 0o700))
	check(c.t, os.Symlink(program, c.path("bin/"+name)))
	c.env = append(c.env, "PATH="+c.path("bin")+":"+os.Getenv("PATH"))
}

func TestOFIManualsLines(t *testing.T) {
	c := newOFICluster(t, 2)
	c.startSSH()
	c.startSlurm()
	c.prepareOpenMPI()
	c.link("xnic", xnic)
	c.link("mpirun", need(t, "mpirun.openmpi"))
	c.link("mpiexec", built(t, "mpich/bin/mpiexec.hydra"))
	c.link("hydra_pmi_proxy", built(t, "mpich/bin/hydra_pmi_proxy"))
	mpich := c.compileOFI("collectives")
	openMPI := c.path("collectives-openmpi")
	tool(t, "mpicc.openmpi", "-o", openMPI, "testdata/collectives.c")
	c.run("sh", "-c", quoted(t, mpiManual, "(xnic keygen .*)"))
	exports := quoted(t, mpiManual, "(export FI_PROVIDER=.*)") + "\n"

	for _, launcher := range []struct{ name, line, setUp, program string }{
		{"xnic run", "xnic run .*", "", mpich},
		{"mpirun", openMPI4Line, exports, openMPI},
		{"Hydra", `\S+ mpiexec .*`, exports, mpich},
		{"srun", `\S+ srun .*`, exports, mpich},
	} {
		line := quoted(t, mpiManual, "("+launcher.line+")")
		// Each rank reports to a file, since srun cuts long lines and mixes their pieces.
		reports := c.path("reports of " + launcher.name)
		script := "#!/bin/sh\nFI_XNIC_REPORT=1 exec " + quote(launcher.program)
		check(t, os.Chmod(c.write("prog", script+" 2>"+quote(reports)+".$$"), 0o700))
		o := c.try("bash", "-c", launcher.setUp+line)
		o.stderr += c.run("sh", "-c", "cat "+quote(reports)+".*")
		if o.status != 0 || strings.Count(o.stdout, " of 2 on ") != 2 || strings.Contains(o.stderr, "xnic: warning") {
			t.Fatalf("%s: %v", launcher.name, o)
		}
		expectXDP(t, endpointReports(t, o.stderr, 2), mpiMessage/2/1500)
		if launcher.setUp == "" {
			continue
		}
		c.write("prog", script)
		if o := c.try("bash", "-c", exports+"XNIC_KEY_FILE=\n"+line); o.status == 0 || !strings.Contains(o.stderr, "xnic keygen -o") {
			t.Errorf("%s with no key: %v", launcher.name, o)
		}
	}
}

func TestOFIRanksThatOutnumberQueuesShareAManager(t *testing.T) {
	c := newOFICluster(t, 2)
	o := c.try(c.xnicRun(4, "--mpi", "--placement", "cyclic", c.compileOFI("collectives"))...)
	if o.status != 0 {
		t.Fatal(o)
	}
	reports := endpointReports(t, o.stderr, 4)
	for _, r := range reports {
		if r.Info.Device != api.DeviceNode || !strings.HasPrefix(r.Info.Manager, "xdp") {
			t.Errorf("a rank uses %v", r.Info)
		}
	}
	if !slices.ContainsFunc(reports, func(r endpointReport) bool { return r.Stats.Node.Received > 0 }) {
		t.Errorf("no manager carried anything: %+v", reports)
	}
}

func TestOFIAJobOnOneHostTouchesNoNIC(t *testing.T) {
	c := newOFICluster(t, 1)
	o := c.try(c.xnicRun(2, "--mpi", "--env", "MPIR_CVAR_NOLOCAL=1", c.compileOFI("collectives"))...)
	if o.status != 0 {
		t.Fatal(o)
	}
	for _, r := range endpointReports(t, o.stderr, 2) {
		if r.Info.Interface != "lo" || r.Stats.Shared.Received == 0 {
			t.Errorf("a rank uses %v, with %+v", r.Info, r.Stats.Shared)
		}
	}
}

func TestOFIAnMPIWithoutLibfabricIsFoundOut(t *testing.T) {
	const warning = "did not run over xnic"
	c := newMPICluster(t, 2)
	c.env = append(c.env, "FI_PROVIDER_PATH="+built(t, "."))
	if o := c.try(c.xnicRun(2, "--mpi", c.compile("collectives"))...); o.status != 0 || strings.Count(o.stderr, warning) != 1 {
		t.Error(o)
	}

	// It is the program that counts, and not the script that starts it.
	c = newOFICluster(t, 2)
	o := c.try(c.xnicRun(2, "--mpi", "sh", "-c", `"$0" && true`, c.compileOFI("collectives"))...)
	if o.status != 0 || strings.Contains(o.stderr, warning) {
		t.Error(o)
	}
}
