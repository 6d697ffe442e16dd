//go:build dpdk

package dpdk

import (
	"errors"
	"os"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func openOn(t *testing.T, h *lab.Host, line string) (p *Port) {
	t.Helper()
	labtest.Do(t, h, func() (err error) { p, err = Open(parse(t, line)); return err })
	return p
}

func hasProgram(t *testing.T, h *lab.Host) bool {
	link, err := h.Netlink().LinkByName(h.Interface)
	check(t, err)
	return link.Attrs().Xdp.Attached
}

// The memory holds one pool, so the second port fails before it has a socket.
func TestFailedOpenLeavesAnothersProgram(t *testing.T) {
	alone(t, func() {
		defer mustOpen(t, "-m 48 "+xdpPort).Close()
		_, err := Open(parse(t, "-m 48 --no-pci --no-huge --vdev net_af_xdp1,iface=eth0"))
		wantMention(t, err, "raise -m")
		link, err := netlink.LinkByName("eth0")
		check(t, err)
		if !link.Attrs().Xdp.Attached {
			t.Error("the first port has lost its program")
		}
	})
}

func withoutProc(t *testing.T, work func()) {
	root, err := os.Open("/")
	check(t, err)
	defer root.Close()
	check(t, unix.Chroot(t.TempDir()))
	defer func() { check(t, errors.Join(root.Chdir(), unix.Chroot("."))) }()
	work()
}

func TestNamespaceIsNotGuessed(t *testing.T) {
	alone(t, func() {
		hosts := labtest.New(t, lab.Config{}).Hosts
		p := openOn(t, hosts[0], xdpPort)
		labtest.Do(t, hosts[1], func() (err error) { withoutProc(t, func() { err = p.Close() }); return err })
		if hasProgram(t, hosts[0]) {
			t.Error("the port was closed in the caller's namespace")
		}
		withoutProc(t, func() {
			_, err := Open(parse(t, nullPort))
			wantMention(t, err, "/proc")
		})
	})
}

// withoutSysAdmin works on a thread that cannot change its namespace.
func withoutSysAdmin(work func()) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var all [2]unix.CapUserData
	if err := unix.Capget(&header, &all[0]); err != nil {
		return err
	}
	fewer := all
	fewer[0].Effective &^= 1 << unix.CAP_SYS_ADMIN
	if err := unix.Capset(&header, &fewer[0]); err != nil {
		return err
	}
	work()
	return unix.Capset(&header, &all[0])
}

func TestPortOutOfReachIsNotAdopted(t *testing.T) {
	alone(t, func() {
		hosts := labtest.New(t, lab.Config{}).Hosts
		p := openOn(t, hosts[0], xdpPort)
		defer openOn(t, hosts[1], "--no-pci --no-huge --vdev net_af_xdp1,iface=eth0").Close()
		var closing, opening error
		labtest.Do(t, hosts[1], func() error {
			return withoutSysAdmin(func() {
				closing = p.Close()
				_, opening = Open(parse(t, xdpPort))
			})
		})
		if !hasProgram(t, hosts[1]) {
			t.Error("an interface of another namespace has lost its program")
		}
		wantMention(t, closing, "CAP_SYS_ADMIN")
		wantMention(t, opening, "open already")
	})
}

// This driver names its port r0. Those of mlx4 and mana also choose names of their own.
func TestPortWithAnotherNameThanItsDevice(t *testing.T) {
	alone(t, func() {
		check(t, mustOpen(t, "--no-pci --no-huge --vdev net_ring0,nodeaction=r0:0:CREATE").Close())
	})
}

func TestSmallMTU(t *testing.T) {
	alone(t, func() {
		link, err := netlink.LinkByName("eth0")
		check(t, err)
		check(t, netlink.LinkSetMTU(link, 900))
		p := mustOpen(t, "--no-pci --no-huge --vdev net_af_packet0,iface=eth0")
		defer p.Close()
		if mtu := p.Info().MTU; mtu != 900 {
			t.Errorf("the MTU is %d", mtu)
		}
	})
}

func TestInterfaceStaysPromiscuous(t *testing.T) {
	alone(t, func() {
		link, err := netlink.LinkByName("eth0")
		check(t, err)
		check(t, netlink.SetPromiscOn(link))
		for _, line := range []string{xdpPort, "--no-pci --no-huge --vdev net_af_packet0,iface=eth0"} {
			check(t, mustOpen(t, line).Close())
			link, err = netlink.LinkByName("eth0")
			check(t, err)
			if link.Attrs().RawFlags&unix.IFF_PROMISC == 0 {
				t.Fatalf("%s has turned it off", line)
			}
		}
	})
}
