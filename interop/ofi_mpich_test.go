//go:build interop

package interop

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// quickParts are the parts of testdata/mpi that end well and move little.
var quickParts = []string{"matching", "modes", "datatypes", "flood", "collectives", "onesided", "threads", "dynamic"}

// An mpiSuite is the program in testdata/mpi, on a cluster.
type mpiSuite struct {
	*cluster
	program string
}

func newMPISuite(t *testing.T, nodes int, env ...string) mpiSuite {
	c := newOFICluster(t, nodes)
	c.env = append(c.env, env...)
	program := filepath.Join(filepath.Dir(xnic), "mpi-suite") // which lasts for all tests
	if _, err := os.Stat(program); err != nil {
		sources, err := filepath.Glob("testdata/mpi/*.c")
		check(t, err)
		sources = slices.DeleteFunc(sources, func(path string) bool { return filepath.Base(path) == "suite.c" })
		check(t, os.Rename(c.compileOFI("mpi/suite", append(sources, "-pthread", "-lmpi")...), program))
	}
	return mpiSuite{c, program}
}

func (s mpiSuite) job(ranks int, parts ...string) outcome {
	return s.try(s.xnicRun(ranks, append([]string{"--mpi", s.program}, parts...)...)...)
}

// pass returns the reports of a job, all of whose parts must pass.
func (s mpiSuite) pass(ranks, endpoints int, parts ...string) []endpointReport {
	s.t.Helper()
	o := s.job(ranks, parts...)
	if o.status != 0 || !slices.Equal(strings.Fields(o.stdout), parts) {
		s.t.Fatal(o)
	}
	return endpointReports(s.t, o.stderr, endpoints)
}

// expectEveryProtocol checks that each rank had messages of each kind, and remote accesses.
func expectEveryProtocol(t *testing.T, reports []endpointReport) {
	t.Helper()
	for _, r := range reports {
		m := r.Stats.Messages
		if min(m.ShortSent, m.ShortReceived, m.EagerSent, m.EagerReceived, m.RendezvousSent, m.RendezvousReceived, m.Unexpected,
			m.Accesses, m.AccessesServed) < 20 {
			t.Errorf("%s has carried too little: %+v", r.Info.Addr, m)
		}
	}
}

func TestOFIMPICHPassesTheSuite(t *testing.T) {
	reports := newMPISuite(t, 3).pass(3, 3, quickParts...)
	expectEveryProtocol(t, reports)
	expectXDP(t, reports, 10000)
}

// The other host has no name of the launcher's to route toward, and its default route leads nowhere.
func TestOFIMPICHReachesAHostThatIsListedAsLoopback(t *testing.T) {
	s := newMPISuite(t, 1)
	s.write("etc/hosts", s.read("etc/hosts")+"127.0.1.1 alias\n")
	labtest.Do(t, s.Hosts[1], func() error {
		link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "other"}, PeerName: "other-end"}
		addr, err := netlink.ParseAddr("192.168.5.1/24")
		err = errors.Join(err, netlink.LinkAdd(link), netlink.AddrAdd(link, addr), netlink.LinkSetUp(link))
		return errors.Join(err, netlink.RouteReplace(&netlink.Route{LinkIndex: link.Index, Gw: net.IPv4(192, 168, 5, 254)}))
	})
	o := s.try(xnic, "run", "--mpi", "--rsh", s.labShell(), "--hosts", s.addrs()[0]+",alias", s.program, "matching")
	if o.status != 0 {
		t.Fatal(o)
	}
	for _, r := range endpointReports(t, o.stderr, 2) {
		if r.Info.Interface != s.Hosts[1].Interface {
			t.Errorf("a rank uses %v", r.Info)
		}
	}
}

func TestOFIMPICHPassesTheSuiteUnderLoss(t *testing.T) {
	s := newMPISuite(t, 3)
	check(t, s.SetLoss(0.02))
	reports := s.pass(3, 3, quickParts...)
	expectEveryProtocol(t, reports)
	expectXDP(t, reports, 10000)
	for _, r := range reports {
		if l := r.Stats.Link; min(l.Lost, l.Resent) < l.PacketsSent/200 {
			t.Errorf("%s has mended too little for 2%% of loss: %+v", r.Info.Addr, l)
		}
	}
}

func TestOFIMPICHSendsBeforeItReceives(t *testing.T) {
	for _, r := range newMPISuite(t, 2).pass(2, 2, "unsafe") {
		if m := r.Stats.Messages; m.Buffered != 3 || m.UnexpectedBytes != 0 {
			t.Errorf("%s should have buffered three messages, and kept none: %+v", r.Info.Addr, m)
		}
	}
}

// The same sends cannot finish in a pool that holds only two of the three messages. Rank 0 then says what it waits for, and the remedy.
func TestOFIMPICHBuffersOnlyWithinTheCap(t *testing.T) {
	s := newMPISuite(t, 2, "XNIC_MAX_UNEXPECTED=3MiB")
	s.start("job.log", head, s.xnicRun(2, "--mpi", s.program, "unsafe")...)
	full := regexp.MustCompile(`(?m)^rank 0 ` + regexp.QuoteMeta(s.addrs()[0]) + `:.*\(mpi-suite\).*\n(  .*\n)*` +
		`  flow .* 2\d{6} unexpected bytes, 3 messages without a receive\n(  .*\n)*  .* waits for the peer's receive`)
	eventually(t, "two buffered messages and a send that waits", func() bool { return full.MatchString(s.run(xnic, "stat")) })
	s.awaitLog("job.log", "xnic: warning: rank 0 has no room")
	s.awaitLog("job.log", "raise XNIC_MAX_UNEXPECTED")
}

// observer returns the setting with which the suite's part "observed" saves what xnic stat shows.
func (c *cluster) observer() string {
	return "OBSERVER=" + quote(xnic, "stat") + " >" + quote(c.path("stat"))
}

// expectRanksInStat checks that xnic stat has shown each endpoint under the rank of its node.
func (c *cluster) expectRanksInStat(reports []endpointReport) {
	c.t.Helper()
	shown := c.read("stat")
	for _, r := range reports {
		ip, _, err := net.SplitHostPort(r.Info.Addr)
		check(c.t, err)
		if want := fmt.Sprintf("rank %d %s ", slices.Index(c.addrs(), ip), r.Info.Addr); !strings.Contains(shown, want) {
			c.t.Errorf("xnic stat does not show %q:\n%s", want, shown)
		}
	}
}

func TestOFIStatShowsMPICHsRanks(t *testing.T) {
	s := newMPISuite(t, 2)
	s.env = append(s.env, s.observer())
	s.expectRanksInStat(s.pass(2, 2, "observed"))
}

// Above the threshold MPICH has protocols of its own. Its pipeline sends with FI_MATCH_COMPLETE.
func TestOFIMPICHUsesItsOwnRendezvous(t *testing.T) {
	for _, protocol := range []string{"pipeline", "read", "write", "direct"} {
		t.Run(protocol, func(t *testing.T) {
			s := newMPISuite(t, 2, "MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD=16384", "MPIR_CVAR_CH4_OFI_RNDV_PROTOCOL="+protocol)
			reports := s.pass(2, 2, "datatypes")
			expectXDP(t, reports, 100)
			if m := reports[0].Stats.Messages; (m.Accesses > 0) != (protocol == "read" || protocol == "write") {
				t.Errorf("MPICH has used another protocol: %+v", m)
			}
		})
	}
}

func TestOFIMPICHSendsOver2GiB(t *testing.T) {
	const size = 1 << 31
	reports := newMPISuite(t, 2).pass(2, 2, "huge")
	expectXDP(t, reports, 1)
	if a, b := reports[0].Stats.Link, reports[1].Stats.Link; max(a.BulkSent, b.BulkSent) < size/1500 {
		t.Errorf("too few packets for the message: %+v and %+v", a, b)
	}
}

// MPICH has shared memory of its own. With NOLOCAL it leaves neighbours to xnic's.
func TestOFIMPICHRanksShareHosts(t *testing.T) {
	for _, noLocal := range []string{"0", "1"} {
		t.Run("NOLOCAL="+noLocal, func(t *testing.T) {
			for _, r := range newMPISuite(t, 2, "MPIR_CVAR_NOLOCAL="+noLocal).pass(4, 4, quickParts...) {
				s := r.Stats
				if min(s.Node.Sent, s.Node.Received) < 1000 || noLocal == "1" && min(s.Shared.Sent, s.Shared.Received) < 100 {
					t.Errorf("want the manager between hosts; %v has %+v and %+v", r.Info, s.Node, s.Shared)
				}
			}
		})
	}
}

// Each of MPICH's virtual interfaces is an endpoint, and communicators take them in turn.
func TestOFIMPICHUsesSeveralEndpoints(t *testing.T) {
	const each = 3
	for _, r := range newMPISuite(t, 2, "MPIR_CVAR_CH4_NUM_VCIS=3").pass(2, 2*each, "threads", "collectives", "onesided") {
		if m := r.Stats.Messages; min(m.ShortSent, m.RendezvousReceived) == 0 {
			t.Errorf("%v was left out: %+v", r.Info, m)
		}
	}
}

func TestOFIMPICHEndsWhenARankIsKilled(t *testing.T) {
	s := newMPISuite(t, 3)
	o := s.job(3, "killed")
	// On a loaded machine, a peer may find the rank lost before the launcher hears of it.
	named := o.status == 128+9 && strings.Contains(o.stderr, "rank 2")
	lost := strings.Contains(o.stderr, "OFI poll failed")
	if o.status == 0 || !named && !lost {
		t.Errorf("want the status of SIGKILL, and rank 2 named; got %v", o)
	}
	s.expectTraffic(1 << 20)
	awaitNone(t, s.program, xnic)
}
