//go:build interop

package hwtest

import (
	"errors"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"testing"
	"unsafe"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
	"github.com/xnic-net/xnic/internal/testing/guest"
	"github.com/xnic-net/xnic/xdp"
)

var kernelComplaint = regexp.MustCompile(`BUG:|WARNING:|Oops|Tx Unit Hang`)

// These roles change a card, and so are only for agents in a guest.
var (
	setQueues = newRole("setQueues", func(_ *agent, n uint32) (none, error) { return none{}, changeQueues(n) })
	setRing   = newRole("setRing", func(_ *agent, size uint32) (none, error) {
		return none{}, withEthtool(func(tool *ethtool.Ethtool) error {
			ring, err := tool.GetRing(guest.Interface)
			if err != nil {
				return err
			}
			ring.RxPending = size
			_, err = tool.SetRing(guest.Interface, ring)
			return err
		})
	})
	// QEMU's igb does not cut a UDP batch into datagrams, as the real one does.
	segmentInKernel = newRole("segmentInKernel", func(_ *agent, name string) (none, error) {
		return none{}, withEthtool(func(tool *ethtool.Ethtool) error {
			return tool.Change(name, map[string]bool{"tx-udp-segmentation": false})
		})
	})
	hashPorts = newRole("hashPorts", func(_ *agent, on bool) (none, error) { return none{}, setUDPHash(on) })
)

func withEthtool(use func(*ethtool.Ethtool) error) error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	return use(tool)
}

func changeQueues(n uint32) error {
	return withEthtool(func(tool *ethtool.Ethtool) error {
		channels, err := tool.GetChannels(guest.Interface)
		if err != nil {
			return err
		}
		channels.CombinedCount = n
		_, err = tool.SetChannels(guest.Interface, channels)
		return err
	})
}

// setUDPHash is "ethtool -N nic rx-flow-hash udp4", with sdfn or sd.
func setUDPHash(byPorts bool) error {
	const addresses, ports = 0x30, 0xc0
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	setting := struct {
		command, flow uint32
		fields        uint64
	}{unix.ETHTOOL_SRXFH, unix.UDP_V4_FLOW, addresses}
	if byPorts {
		setting.fields |= ports
	}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&setting)}
	copy(request.name[:], guest.Interface)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return errno
	}
	return nil
}

// TestIGBConformance has a UDP socket on the spare card for the peer. The suite wants all
// frames to reach the device's queue, so the card gets only one.
func TestIGBConformance(t *testing.T) {
	needCards(t)
	peerIP := netip.MustParseAddr("10.77.0.103")
	check(t, changeQueues(1))
	defer func() { check(t, changeQueues(2)) }()
	inside := isolateSpareCard(t, peerIP)
	shell(t, "echo 0 >/proc/sys/net/ipv4/icmp_ratemask") // or one test could use up the next one's ICMP
	card := devicetest.Side{XDP: true, Open: func(port uint16) (device.Device, error) {
		d, err := xdpdev.Open(xdpdev.Config{Addr: netip.AddrPortFrom(guestIP, port)})
		if err == nil && !d.Info().ZeroCopy {
			err = errors.Join(errors.New(d.Info().WhyCopyMode), d.Close())
		}
		return devicetest.Steerable(d), err
	}}
	kernel := devicetest.Side{Inside: inside, Open: func(port uint16) (device.Device, error) {
		var d *udpdev.Device
		err := inside(func() (err error) { d, err = udpdev.Open(netip.AddrPortFrom(peerIP, port), 0); return err })
		return devicetest.Steerable(d), err
	}}
	t.Run("ToUDP", func(t *testing.T) { devicetest.Run(t, card, kernel) })
	t.Run("FromUDP", func(t *testing.T) { devicetest.Run(t, kernel, card) })
}

// No emulated card chains zero-copy buffers, but igb's refusal shows that the kernel was asked to.
func TestIGBRefusesMultiBuffer(t *testing.T) {
	needCards(t)
	link, err := netlink.LinkByName(guest.Interface)
	check(t, err)
	for _, multiBuffer := range []bool{false, true} {
		socket, err := xdp.Open(xdp.Config{Interface: link.Attrs().Index, MultiBuffer: multiBuffer})
		check(t, err)
		if zeroCopy, why := socket.ZeroCopy(); zeroCopy == multiBuffer {
			t.Errorf("with MultiBuffer %v, zero-copy is %v: %s", multiBuffer, zeroCopy, why)
		}
		check(t, socket.Close())
	}
}

// isolateSpareCard gives the card a network namespace until the test ends, so that packets
// for its address take the cable. It returns a function that runs another in there.
func isolateSpareCard(t *testing.T, ip netip.Addr) (inside func(func() error) error) {
	home, err := netns.Get()
	check(t, err)
	link, err := netlink.LinkByName(spareCard)
	check(t, err)
	var away netns.NsHandle
	check(t, onSpentThread(func() (err error) { away, err = netns.New(); return err }))
	inside = func(run func() error) error {
		return onSpentThread(func() error {
			if err := netns.Set(away); err != nil {
				return err
			}
			return run()
		})
	}
	check(t, netlink.LinkSetNsFd(link, int(away)))
	t.Cleanup(func() { check(t, inside(func() error { return netlink.LinkSetNsFd(link, int(home)) })) })
	check(t, inside(func() error {
		addr, err := netlink.ParseAddr(ip.String() + "/16")
		return errors.Join(err, netlink.AddrAdd(link, addr), netlink.LinkSetUp(link),
			os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0))
	}))
	eventually(t, "the spare card has a carrier", func() bool {
		check(t, inside(func() (err error) { link, err = netlink.LinkByName(spareCard); return err }))
		return link.Attrs().OperState == netlink.OperUp
	})
	return inside
}

// onSpentThread runs a function on a thread that then ends, whichever namespace it is in.
func onSpentThread(run func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- run()
	}()
	return <-result
}
