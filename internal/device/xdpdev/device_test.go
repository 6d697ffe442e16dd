package xdpdev

import (
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

var epoch = time.Now()

func openOn(h *lab.Host, cfg Config) (d *Device, err error) {
	err = h.Do(func() (err error) { d, err = Open(cfg); return err })
	return d, err
}

// An end is a device, and its path to another.
type end struct {
	*Device
	host   *lab.Host
	path   device.Path
	frames [1][]byte
}

func (e *end) nic() *nic { return e.control.nics[0] }

func open(t testing.TB, h *lab.Host, attach Attach) *end {
	t.Helper()
	d, err := openOn(h, Config{Addr: netip.AddrPortFrom(h.Addr, 0), Attach: attach})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return &end{Device: d, host: h}
}

// pair returns two ends whose paths are direct.
func pair(t testing.TB) (a, b *end) {
	hosts := labtest.New(t, lab.Config{}).Hosts
	a = open(t, hosts[0], Auto)
	b = open(t, hosts[1], Auto)
	a.path = a.OpenPath(device.PathOptions{To: b.Info().Addr})
	b.path = b.OpenPath(device.PathOptions{To: a.Info().Addr})
	awaitDirect(t, a, b)
	awaitDirect(t, b, a)
	return a, b
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func (e *end) receive() []device.Datagram { return e.Receive(time.Since(epoch)) }

// send takes text in capitals, which lack the bit bpf.ViaKernel.
func (e *end) send(text string) {
	n := e.path.Reserve(e.frames[:], len(text))
	copy(e.frames[0][:n*len(text)], text)
	e.path.Commit(e.frames[:n])
	e.Flush()
}

// hears reports whether the next batch holds text.
func (e *end) hears(text string) bool {
	for _, d := range e.receive() {
		if d.ICMP == device.NoICMP && string(d.Payload) == text {
			return true
		}
	}
	return false
}

// awaitDirect sends until a datagram has gone straight from one ring to the other.
func awaitDirect(t testing.TB, from, to *end) {
	t.Helper()
	await(t, "a direct path", func() bool {
		from.receive()
		from.send("FALLBACK")
		return from.path.(*path).direct
	})
	before := from.Stats()
	from.send("DIRECT")
	await(t, "the datagram", func() bool { return to.hears("DIRECT") })
	if after := from.Stats(); after.XDPSent != before.XDPSent+1 || after.KernelSent != before.KernelSent {
		t.Fatalf("the sender's counters went from %+v to %+v", before, after)
	}
}

func (e *end) changeLink(t *testing.T, change func(netlink.Link) error) {
	labtest.Do(t, e.host, func() error {
		link, err := netlink.LinkByName(e.host.Interface)
		if err != nil {
			return err
		}
		return change(link)
	})
}

func TestMissesComeThroughTheKernel(t *testing.T) {
	const flows = 100 // each is hashed to one of the queues
	hosts := labtest.New(t, lab.Config{Queues: 4}).Hosts
	b := open(t, hosts[1], Native) // in generic mode, veth may show every frame on queue 0
	for range flows {
		var a *udpdev.Device
		labtest.Do(t, hosts[0], func() (err error) { a, err = udpdev.Open(netip.AddrPortFrom(hosts[0].Addr, 0), 0); return err })
		a.SendTo(b.Info().Addr, netip.Addr{}, []byte("FLOW"))
		await(t, "the datagram", func() bool { return b.hears("FLOW") })
		a.Close()
	}
	s := b.Stats()
	if s.Missed == 0 || s.Redirected == 0 || s.KernelReceived != s.Missed || s.XDPReceived != s.Redirected || s.Missed+s.Redirected != flows {
		t.Errorf("after %d flows the counters are %+v", flows, s)
	}
}

func TestKernelSocketIsAskedOnlyWhenDue(t *testing.T) {
	a, b := pair(t)
	now := time.Hour
	b.Receive(now)
	arrives := func(after time.Duration) bool {
		a.send("")                              // the program leaves it to the kernel, and rings no doorbell
		b.kernel.socket.Sleep(20 * time.Second) // until it is there, and unknown to b
		now += after
		return len(b.Receive(now)) > 0
	}
	if arrives(kernelInterval - 1) {
		t.Error("a quiet socket was asked early")
	}
	if !arrives(1) || !arrives(0) {
		t.Error("the socket was not asked when due, or right after it had traffic")
	}
	now += kernelLinger
	b.Receive(now)
	if arrives(0) {
		t.Error("a socket that has gone quiet is still asked every time")
	}
	b.Sleep(time.Millisecond)
	if len(b.Receive(now)) == 0 {
		t.Error("the socket was not asked after Sleep")
	}
}

func TestLastPacketsComeBeforeTheICMPError(t *testing.T) {
	const packets = 5 * receiveBatch
	a, b := pair(t)
	for range packets {
		b.send("LAST")
	}
	b.Close()
	a.send("ANYONE")
	heard := 0
	await(t, "the ICMP error", func() bool {
		batch := a.receive()
		if len(batch) > 0 && batch[0].ICMP == device.PortClosed {
			return true
		}
		heard += len(batch)
		return false
	})
	if heard != packets {
		t.Errorf("%d of %d datagrams came before the ICMP error", heard, packets)
	}
}

func TestOwnHostIsReachedThroughTheKernel(t *testing.T) {
	a, _ := pair(t)
	before := a.Stats()
	a.path = a.OpenPath(device.PathOptions{To: a.Info().Addr})
	a.send("SELF")
	await(t, "the datagram", func() bool { return a.hears("SELF") })
	if after := a.Stats(); after.KernelSent != before.KernelSent+1 || after.XDPSent != before.XDPSent {
		t.Errorf("the counters went from %+v to %+v", before, after)
	}
}

func TestSuspectFindsAChangedMAC(t *testing.T) {
	a, b := pair(t)
	mac := net.HardwareAddr{2, 0xff, 0, 0, 0, 1}
	b.changeLink(t, func(link netlink.Link) error { return netlink.LinkSetHardwareAddr(link, mac) })
	// The change has emptied b's neighbour table, and its next ARP request tells a's kernel.
	b.SendTo(a.Info().Addr, netip.Addr{}, []byte("MOVED"))
	await(t, "the datagram", func() bool { return a.hears("MOVED") })
	a.path.Suspect()
	await(t, "the new hop", func() bool {
		a.receive()
		a.send("ANY")
		return a.path.(*path).hop.MAC == [6]byte(mac)
	})
	awaitDirect(t, a, b)
	// The program ignores the MAC address, but the kernel does not.
	a.send("via kernel")
	await(t, "a frame for the new address", func() bool { return b.hears("via kernel") })
}

func TestLinkFlap(t *testing.T) {
	a, b := pair(t)
	if err := a.host.SetLink(false); err != nil {
		t.Fatal(err)
	}
	for range 2 * xdp.SendFrames {
		a.send("WAITS")
		b.send("LOST")
	}
	if a.path.Reserve(a.frames[:], 1) != 0 || !a.Flush() || b.Stats().SendDropped == 0 {
		t.Errorf("with the link down, the counters are %+v and %+v", a.Stats(), b.Stats())
	}
	if err := a.host.SetLink(true); err != nil {
		t.Fatal(err)
	}
	await(t, "the queue to drain", func() bool { return !a.Flush() })
	awaitDirect(t, a, b)
	awaitDirect(t, b, a)
	if err := errors.Join(a.Err(), b.Err()); err != nil {
		t.Error(err)
	}
}

func TestRemovalIsAnError(t *testing.T) {
	sender, sleeper := pair(t)
	sender.changeLink(t, netlink.LinkDel)
	sender.send("GONE")
	if !errors.Is(sender.Err(), xdp.ErrRemoved) {
		t.Errorf("the sender's error is %v", sender.Err())
	}
	await(t, "the idle end to notice", func() bool {
		sleeper.Sleep(10 * time.Millisecond)
		sleeper.receive()
		return errors.Is(sleeper.Err(), xdp.ErrRemoved)
	})
}

// BenchmarkHop times a datagram from one device to another on the same thread.
func BenchmarkHop(b *testing.B) {
	from, to := pair(b)
	b.ReportAllocs()
	for b.Loop() {
		from.send("HOP")
		for len(to.Receive(0)) == 0 {
			continue
		}
	}
}

func TestTheDoorbellHasTheKernelSocketAsked(t *testing.T) {
	a, b := pair(t)
	now := time.Hour
	b.Receive(now)
	arrives := func(text string) bool {
		a.send(text)
		b.kernel.socket.Sleep(20 * time.Second)
		return len(b.Receive(now)) > 0
	}
	if !arrives(string(rune(bpf.ViaKernel))) {
		t.Error("the socket was not asked, though the doorbell rang")
	}
	now += doorbellLinger
	if arrives("") {
		t.Error("the socket is still asked every time, long after a GSO batch")
	}
}

func TestNoGSOInZeroCopyMode(t *testing.T) {
	a, _ := pair(t)
	a.nic().zeroCopy = true // which veth does not have
	if a.GSOThreshold() > 0 {
		t.Error("the device offers GSO")
	}
}
