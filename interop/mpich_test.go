//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const mpiMessage = 1 << 20 // bytes, in collectives.c

// newMPICluster keeps UCX, on which Debian's MPICH runs, from finding that the hosts
// have one memory.
func newMPICluster(t *testing.T, nodes int) *cluster {
	c := newCluster(t, nodes)
	c.env = append(c.env, "UCX_TLS=tcp,self", "UCX_NET_DEVICES="+c.Hosts[head].Interface,
		"LD_PRELOAD="+c.compile("disconnect", "-shared", "-fPIC", "-Wl,--as-needed"))
	return c
}

func (c *cluster) compile(name string, flags ...string) (path string) {
	tool(c.t, "mpicc.mpich", append(flags, "-O1", "-o", c.path(name), "testdata/"+name+".c")...)
	return c.path(name)
}

// xnicRun returns a command line that starts a job through the lab's shell.
func (c *cluster) xnicRun(ranks int, args ...string) []string {
	return append([]string{
		xnic, "run", "-n", strconv.Itoa(ranks), "--rsh", c.labShell(),
		"--hosts", strings.Join(c.addrs(), ","),
	}, args...)
}

// expectTraffic checks that the data crossed the lab's network.
func (c *cluster) expectTraffic(bytes uint64) {
	c.t.Helper()
	for _, h := range c.Hosts[1:] {
		labtest.Do(c.t, h, func() error {
			link, err := netlink.LinkByName(h.Interface)
			if err == nil && link.Attrs().Statistics.RxBytes < bytes {
				err = fmt.Errorf("%v received %d bytes, want at least %d", h.Addr, link.Attrs().Statistics.RxBytes, bytes)
			}
			return err
		})
	}
}

func TestMPICHSeesThePlacement(t *testing.T) {
	for placement, nodeOf := range map[string][]int{"block": {0, 0, 1, 1, 2, 2}, "cyclic": {0, 1, 2, 0, 1, 2}} {
		t.Run(placement, func(t *testing.T) {
			c := newMPICluster(t, 3)
			var want []string
			for rank, node := range nodeOf {
				want = append(want,
					fmt.Sprintf("rank %d of %d on %s with %d\n", rank, len(nodeOf), c.addrs()[node], slices.Index(nodeOf, node)))
			}
			out := c.run(c.xnicRun(len(nodeOf), "--placement", placement, c.compile("collectives"))...)
			if got := slices.Sorted(strings.Lines(out)); !slices.Equal(got, want) {
				t.Errorf("the ranks said\n%q, want\n%q", got, want)
			}
			c.expectTraffic(mpiMessage)
		})
	}
}

func TestMPIAbortEndsTheJob(t *testing.T) {
	c := newMPICluster(t, 3)
	program := c.compile("collectives")
	o := c.try(c.xnicRun(3, program, "42")...)
	if o.status != 42 || !strings.Contains(o.stderr, "rank 2") || !strings.Contains(o.stderr, c.addrs()[2]) {
		t.Errorf("want status 42, and rank 2 named with its host; got %v", o)
	}
	awaitNone(t, program, xnic)
}

func TestNetPIPE(t *testing.T) {
	const largest = 64 << 10
	c := newMPICluster(t, 2)
	// With -i it checks the contents of each message, and does not time them.
	o := c.try(c.xnicRun(2, need(t, "NPmpich2"), "-i", "-n", "5", "-u", strconv.Itoa(largest), "-o", c.path("np.out"))...)
	all := o.stdout + o.stderr
	if o.status != 0 || strings.Count(all, "Integrity check passed") < 20 || strings.Contains(all, "failed") {
		t.Error(o)
	}
	c.expectTraffic(largest)
}
