//go:build dpdk

package dpdk

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/vishvananda/netlink"
)

const packetPort = "--no-pci --no-huge --vdev net_af_packet0,iface=eth0"

// onSharedCard runs test alone, with testdata/shared.c for a driver.
func onSharedCard(t *testing.T, test func()) {
	alone(t, test, "LD_PRELOAD="+buildPreload(t, "shared"), "TRACE="+filepath.Join(t.TempDir(), "trace"))
}

func wantCalls(t *testing.T, want string) {
	t.Helper()
	calls, err := os.ReadFile(os.Getenv("TRACE"))
	check(t, err)
	check(t, os.Remove(os.Getenv("TRACE")))
	if string(calls) != want {
		t.Errorf("the driver was told %q, want %q", calls, want)
	}
}

func TestASharedPortTakesOnlyItsAddress(t *testing.T) {
	onSharedCard(t, func() {
		link, err := netlink.LinkByName("eth0")
		check(t, err)
		args := parse(t, packetPort)
		for addr, mask := range map[string]string{"10.77.9.9": "255.255.255.255", "fd77::9": "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"} {
			args.Addr = netip.MustParseAddr(addr)
			p, err := Open(args)
			check(t, err)
			wantCalls(t, "isolate; start; "+addr+"; "+mask+"; down; down; up; ")
			if got := p.Info().SharedWith; got != link.Attrs().Index {
				t.Errorf("the port is shared with interface %d", got)
			}
			check(t, p.Close())
		}

		args.Addr = netip.MustParseAddr("10.77.0.1")
		_, err = Open(args)
		wantMention(t, err, "an address of its own")
		wantCalls(t, "isolate; ")

		t.Setenv("NO_RULES", "1")
		args.Addr = netip.MustParseAddr("10.77.9.9")
		_, err = Open(args)
		wantMention(t, err, "the table is full")
	})
}

func TestAnEALThatProbesByItselfKeepsNoOtherDevice(t *testing.T) {
	onSharedCard(t, func() {
		args := parse(t, nullPort)
		args.options = []string{"--vdev", "net_null1"}
		p, err := Open(args)
		check(t, err)
		defer p.Close()
		wantCalls(t, "probed; start; allmulticast; down; down; up; ")
		if probed() != 1 {
			t.Errorf("DPDK has %d ports", probed())
		}
	})
}
