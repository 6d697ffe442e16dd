//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// These match the manual's line for each version.
const (
	openMPI4Line = "mpirun .* sm,pt2pt .*"
	openMPI5Line = "mpirun .* sm,rdma .*"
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
	flags := strings.Fields("--mca pml cm --mca mtl ofi --mca btl self --mca osc sm,pt2pt " +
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

// An openMPISuite is the program in testdata/mpi on two nodes, with the line that the manual gives for it.
type openMPISuite struct {
	*cluster
	line string
}

// newOpenMPISuite builds the suite with a compiler's command line.
func newOpenMPISuite(t *testing.T, line, mpirun string, compiler ...string) openMPISuite {
	c := newOFICluster(t, 2)
	c.startSSH()
	c.prepareOpenMPI()
	c.env = append(c.env, "FI_PROVIDER=xnic", "XNIC_KEY_FILE="+c.keyFile(), c.observer())
	sources, err := filepath.Glob("testdata/mpi/*.c")
	check(t, err)
	tool(t, compiler[0], slices.Concat(sources, []string{"-O1", "-pthread", "-o", c.path("prog")}, compiler[1:])...)
	flags := strings.TrimPrefix(quoted(t, mpiManual, "("+line+")"), "mpirun")
	return openMPISuite{c, quote(mpirun) + " -x FI_XNIC_REPORT -x OBSERVER" + flags}
}

func (s openMPISuite) pass(endpoints int, parts ...string) []endpointReport {
	s.t.Helper()
	o := s.try("sh", "-c", s.line+" "+strings.Join(parts, " "))
	if o.status != 0 || !slices.Equal(strings.Fields(o.stdout), parts) {
		s.t.Fatal(o)
	}
	return endpointReports(s.t, o.stderr, endpoints)
}

// expectBuffered checks that each rank has had the messages of the part "unsafe" on AF_XDP.
func expectBuffered(t *testing.T, reports []endpointReport) {
	t.Helper()
	expectXDP(t, reports, 2000)
	for _, r := range reports {
		if r.Stats.Messages.Buffered < 3 {
			t.Errorf("%s has buffered too little: %+v", r.Info.Addr, r.Stats.Messages)
		}
	}
}

// The part "matching" is left out. On any provider, Open MPI 4 never completes an MPI_Issend that MPI_Mrecv receives.
func TestOFIOpenMPI4PassesTheSuite(t *testing.T) {
	s := newOpenMPISuite(t, openMPI4Line, need(t, "mpirun.openmpi"), need(t, "mpicc.openmpi"))
	reports := s.pass(2, "modes", "datatypes", "flood", "collectives", "threads", "unsafe", "observed")
	expectBuffered(t, reports)
	s.expectRanksInStat(reports)

	// One-sided operations are messages here. Each rank accumulates 18 MB.
	expectXDP(t, s.pass(2, "onesided"), 18_000_000/1500)
}

// Each rank has an endpoint for messages, and one for remote accesses.
func TestOFIOpenMPI5PassesTheSuite(t *testing.T) {
	root := built(t, "openmpi")
	s := newOpenMPISuite(t, openMPI5Line, root+"/bin/mpirun", "gcc", "-I"+root+"/include", "-L"+root+"/lib", "-Wl,-rpath,"+root+"/lib", "-lmpi")
	reports := s.pass(4, slices.Concat(quickParts, []string{"unsafe", "observed"})...)
	s.expectRanksInStat(reports)
	const puts = 20000 // that the part "onesided" makes one by one
	forMessages := slices.DeleteFunc(reports, func(r endpointReport) bool {
		return min(r.Stats.Messages.Accesses, r.Stats.Messages.AccessesServed) >= puts
	})
	if len(forMessages) != 2 {
		t.Fatalf("want two endpoints with %d remote accesses each way, beside %+v", puts, forMessages)
	}
	expectBuffered(t, forMessages)

	// The line that xnic run suggests must suit this version, and give each host its rank.
	s.env = append(s.env, "TMPDIR="+s.home, "PATH="+root+"/bin:"+os.Getenv("PATH"))
	s.listHostsWithLogins()
	line := s.refusedWith("--bind", "core", "-x", "OBSERVER", s.path("prog"), "observed")
	s.expectRanksInStat(s.runSuggestion(line, "observed\n", 4))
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
