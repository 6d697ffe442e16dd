package xdpdev

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/nicdriver"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

var anyAddr = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)

// wildcardPair returns an end on a wildcard address, which has sent nothing yet, and its peer.
func wildcardPair(t *testing.T) (a, b *end) {
	hosts := labtest.New(t, lab.Config{}).Hosts
	d, err := openOn(hosts[0], Config{Addr: anyAddr})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	a = &end{Device: d, host: hosts[0]}
	b = open(t, hosts[1], Auto)
	a.path = a.OpenPath(device.PathOptions{To: b.Info().Addr})
	b.path = b.OpenPath(device.PathOptions{To: a.at(a.host.Addr)})
	return a, b
}

func (e *end) at(ip netip.Addr) netip.AddrPort { return netip.AddrPortFrom(ip, e.Info().Addr.Port()) }

// awaitSettled returns once the control plane has nothing more to do at a time.
func (e *end) awaitSettled(t *testing.T, now time.Duration) {
	t.Helper()
	await(t, "the control plane", func() bool {
		e.kernel.expectsReply = true // or the control plane would wait for the clock
		e.Receive(now)
		c := &e.control
		return !c.reading && !c.rereadDue && !slices.ContainsFunc(c.nics, func(n *nic) bool { return n.rebinding })
	})
}

// sweep lets a whole hopLifetime pass.
func (e *end) sweep(t *testing.T) {
	t.Helper()
	e.awaitSettled(t, e.control.sweptAt+hopLifetime)
}

func (e *end) hasProgram(t *testing.T) bool { return holdingsOf(t, e).attached }

func TestAWildcardAttachesOnlyForItsOwnPaths(t *testing.T) {
	a, b := wildcardPair(t)
	toPeer := a.path
	for _, own := range []netip.Addr{a.host.Addr, netip.MustParseAddr("127.0.0.1")} {
		a.path = a.OpenPath(device.PathOptions{To: a.at(own)})
		a.send("SELF")
		await(t, "the datagram", func() bool { return a.hears("SELF") })
	}
	b.send("STRANGER")
	await(t, "the datagram", func() bool { return a.hears("STRANGER") })
	a.SendTo(b.Info().Addr, netip.Addr{}, []byte("ANSWER"))
	await(t, "the answer", func() bool { return b.hears("ANSWER") })
	a.control.worker.stop() // so that all look-ups have been applied
	if len(a.control.nics) > 0 || a.hasProgram(t) {
		t.Fatalf("the device has %+v", a.Info())
	}

	a.control.worker.start(a.kernel.socket.Rewatch)
	a.path = toPeer
	awaitDirect(t, a, b)
	if info := a.Info(); info.Interface != a.host.Interface || !a.hasProgram(t) {
		t.Errorf("the device has %+v", info)
	}
}

func TestAWildcardCarriesDatagramsWhileItsWorkerIsBusy(t *testing.T) {
	a, b := wildcardPair(t)
	release := make(chan struct{})
	a.control.worker.submit(func() func() {
		<-release
		return func() {}
	})
	for range 10 {
		a.send("PING")
		await(t, "the ping", func() bool { return b.hears("PING") })
		b.send("PONG")
		await(t, "the pong", func() bool { return a.hears("PONG") })
	}
	close(release)
	awaitDirect(t, a, b)
}

func TestAWildcardLearnsFromALookUpThatAChangeOvertakes(t *testing.T) {
	a, _ := wildcardPair(t)
	a.send("ONCE")
	a.control.hops.expireAll()
	await(t, "AF_XDP", func() bool {
		a.receive()
		return a.Info().Interface != ""
	})
}

func TestAWildcardLoadsNoProgramWithoutAFreeQueue(t *testing.T) {
	a, b := wildcardPair(t)
	var rival claim
	a.changeLink(t, func(link netlink.Link) (err error) {
		rival, err = claimQueue(link.Attrs().Index, 0)
		return err
	})
	await(t, "a decision", func() bool {
		a.send("PING")
		a.receive()
		return len(a.Info().Interfaces) > 0
	})
	if got := a.Info().Interfaces[0]; !strings.Contains(got.Reason, "no free queue") || a.hasProgram(t) {
		t.Errorf("the device has %v, and the interface a program: %v", got, a.hasProgram(t))
	}
	if err := rival.release(); err != nil {
		t.Fatal(err)
	}
	a.nic().retryAt = 0
	awaitDirect(t, a, b)
}

func TestAWildcardLeavesAnUnusedInterface(t *testing.T) {
	for name, resets := range map[string]bool{"with its program": false, "but for a program whose going resets the link": true} {
		t.Run(name, func(t *testing.T) {
			a, b := wildcardPair(t)
			awaitDirect(t, a, b)
			a.awaitSettled(t, a.now)
			a.nic().attachment.placement.Resets = resets // which a veth never does
			for range 3 {
				a.sweep(t)
				if a.Info().Interface == "" {
					t.Fatal("the device has left an interface that is in use")
				}
				a.send("KEEP")
				await(t, "the look-up", func() bool {
					a.awaitSettled(t, a.now)
					return len(a.nic().used) > 0
				})
			}
			a.sweep(t)
			a.sweep(t)
			if info := a.Info(); info.Interface != "" || a.hasProgram(t) != resets || !strings.Contains(info.Interfaces[0].Reason, "no peer") {
				t.Fatalf("the device has %+v, and the interface a program: %v", info, a.hasProgram(t))
			}
			await(t, "AF_XDP again", func() bool {
				a.awaitSettled(t, a.now+time.Second)
				a.send("BACK")
				return a.path.(*path).direct
			})
		})
	}
}

func TestAWildcardsQueueTakesSeveralAddresses(t *testing.T) {
	a, b := wildcardPair(t)
	for i := range byte(bpf.MaxFlows + 1) {
		local := netip.AddrFrom4([4]byte{10, 77, 9, 1 + i})
		if err := a.host.AddAddr(a.host.Interface, netip.PrefixFrom(local, 16)); err != nil {
			t.Fatal(err)
		}
		a.path = a.OpenPath(device.PathOptions{To: b.Info().Addr, Local: local})
		b.path = b.OpenPath(device.PathOptions{To: a.at(local)})
		await(t, "a decision on "+local.String(), func() bool {
			a.send("FROM")
			a.receive()
			return slices.ContainsFunc(a.Info().Interfaces, func(i device.Interface) bool { return slices.Contains(i.Addrs, local) })
		})
		before := a.Stats().XDPReceived
		b.send("TO")
		await(t, "the datagram with its address", func() bool {
			return slices.ContainsFunc(a.receive(), func(d device.Datagram) bool { return d.Local == local })
		})
		if byXDP := a.Stats().XDPReceived > before; byXDP != (int(i) < bpf.MaxFlows) {
			t.Errorf("whether AF_XDP received for %v is %v: %+v", local, byXDP, a.Info())
		}
	}
}

func TestAWildcardOutlivesItsInterface(t *testing.T) {
	a, b := wildcardPair(t)
	awaitDirect(t, a, b)
	a.changeLink(t, netlink.LinkDel)
	await(t, "the device to let go", func() bool {
		a.receive()
		a.send("GONE")
		if err := a.Err(); err != nil {
			t.Fatal(err)
		}
		return a.nic().isSpare() && len(a.nic().rings.queues) == 0
	})
	if got := a.Info().Interfaces; len(got) != 1 || !strings.Contains(got[0].Reason, "removed") {
		t.Errorf("the interfaces are %v", got)
	}
}

func TestAWildcardTellsOnceThatItsInterfaceIsDown(t *testing.T) {
	a, b := wildcardPair(t)
	var told []device.Interface
	a.control.config.OnInterface = func(i device.Interface) { told = append(told, i) }
	awaitDirect(t, a, b)
	told = nil
	a.changeLink(t, netlink.LinkSetDown)
	await(t, "the device to let go", func() bool {
		a.receive()
		return a.Info().Interface == ""
	})
	if len(told) != 1 || told[0].XDP || !strings.Contains(told[0].Reason, "down") {
		t.Errorf("the device has told %v", told)
	}
}

func TestAWildcardNeverResetsALink(t *testing.T) {
	for name, c := range map[string]struct {
		driver           string
		attached         nicdriver.Mode
		attach           Attach
		declines, copies bool
	}{
		"a driver that resets":     {driver: "igb", declines: true},
		"an unknown driver":        {driver: "other", declines: true, copies: true},
		"AF_XDP by name":           {driver: "igb", attach: Either, declines: true},
		"a mode by name":           {driver: "igb", attach: Native, declines: true},
		"a kept program":           {driver: "igb", attached: nicdriver.Native},
		"a driver that does not":   {driver: "igc"},
		"a pause for each binding": {driver: "ice", attached: nicdriver.Native, copies: true},
		"a reset for each binding": {driver: "ena", attached: nicdriver.Native, attach: Native, copies: true},
	} {
		port := route.Port{Interface: route.Interface{Name: "eth1", Queues: 4}}
		port.Card.Facts = nicdriver.Facts{
			Name: "eth1", Kind: "device", Driver: c.driver, MTU: 1500, Kernel: nicdriver.Release{6, 15}, Attached: c.attached,
		}
		config := Config{Addr: anyAddr, Attach: c.attach}
		p := config.place(port)
		err := p.refusal()
		declines := errors.Is(err, ErrDeclined) && strings.Contains(err.Error(), "xnic keep eth1")
		if declines != c.declines || (p.WhyCopy != "") != c.copies {
			t.Errorf("%s: the decision is %+v", name, p.Decision)
		}
		config.Addr = netip.MustParseAddrPort("192.0.2.1:0")
		if err := config.place(port).refusal(); err != nil {
			t.Errorf("%s: the interface's own address is refused: %v", name, err)
		}
	}
}
