//go:build dpdk

package hwtest

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// overPort returns the settings for a virtual port, whose address the host's kernel lacks.
func overPort(driver string, h *host) settings {
	ip := h.addr.Addr()
	for range 100 {
		ip = ip.Next()
	}
	return settings{
		Device: xnic.DeviceDPDK, Addr: netip.AddrPortFrom(ip, labPort).String(),
		DPDKArgs: []string{"--no-pci", "--no-huge", "--vdev", driver + "0,iface=eth0"},
	}
}

// portPair returns an end on DPDK, joined to a peer. Its kernels cut what they send into
// frames, as a wire would make them.
func portPair(t *testing.T, config lab.Config, driver string, peer settings) (l *lab.Lab, port, other *end) {
	l, hosts := labHosts(t, config)
	for _, h := range l.Hosts {
		link, err := h.Netlink().LinkByName(h.Interface)
		check(t, err)
		check(t, h.Netlink().LinkSetGSOMaxSegs(link, 1))
	}
	port = hosts[0].spawn(t).open(overPort(driver, hosts[0]))
	other = hosts[1].spawn(t).open(peer)
	join(port, other)
	return l, port, other
}

func eachDriver(t *testing.T, test func(t *testing.T, driver string)) {
	for _, driver := range []string{"net_af_xdp", "net_af_packet"} {
		t.Run(driver, func(t *testing.T) { test(t, driver) })
	}
}

func TestDPDKTalksToEveryDevice(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		for _, peer := range []settings{overXDP, overUDP} {
			t.Run(string(peer.Device), func(t *testing.T) {
				ipv6 := (driver == "net_af_xdp") == (peer.Device == xnic.DeviceUDP)
				l, a, b := portPair(t, lab.Config{Bridge: true, IPv6: ipv6}, driver, peer)
				exchange(a, b, mixedSizes(a), 1)
				check(t, l.SetLoss(0.05))
				sizes := slices.Repeat(mixedSizes(a), 2)
				exchange(a, b, sizes, 7)
				for _, ends := range [][2]*end{{a, b}, {b, a}} {
					remote := xnic.Remote{Peer: ends[0].peer, Handle: registerMemory.must(ends[1].process, slices.Max(sizes))}
					putAndGet.must(ends[0].process, copying{At: remote, Sizes: mixedSizes(a)})
					s := ends[1].stats()
					m := s.Messages
					if s.Link.Resent == 0 || m.AccessesServed == 0 ||
						min(m.ShortReceived, m.EagerReceived, m.RendezvousReceived) == 0 {
						t.Errorf("want resends, accesses and each class of message: %+v", s)
					}
				}
				a.wantCarriedBy(xnic.DeviceDPDK)
				b.wantCarriedBy(peer.Device)
			})
		}
	})
}

func TestDPDKLoansOutliveClose(t *testing.T) {
	const driver = "net_af_xdp"
	_, a, b := portPair(t, lab.Config{}, driver, overXDP)
	both(t, lendOnRequest.start(b.process, b.peer), borrow.start(a.process, borrowing{Peer: a.peer, Keep: true}))
	exchange(a, b, mixedSizes(a), 1)
	a.wantCarriedBy(xnic.DeviceDPDK)
	if s := a.stats().Messages; s.ReceivedInPlace != framesLent {
		t.Errorf("want %d mbufs on loan: %+v", framesLent, s)
	}
	closeEndpoint.must(a.process, none{})
	a.wantNoProgram()
	successor := a.host.spawn(t).open(overPort(driver, a.host))
	join(successor, b)
	exchange(successor, b, mixedSizes(a), 1)
	returnLoans.must(a.process, none{})
}

func TestDPDKDoesNotAllocate(t *testing.T) {
	_, a, b := portPair(t, lab.Config{}, "net_af_xdp", overXDP)
	for _, size := range []int{8, a.info.ShortLimit + 1, a.info.EagerLimit + 1} {
		returned := countAllocations.start(b.process, pingPong{Peer: b.peer, Size: size, Serves: false})
		counts := countAllocations.must(a.process, pingPong{Peer: a.peer, Size: size, Serves: true})
		if !slices.Contains(counts[:], 0) {
			t.Errorf("%d bytes: every run allocates: %v", size, counts)
		}
		check(t, errorOf(returned()))
	}
	a.wantCarriedBy(xnic.DeviceDPDK)
}

func TestDPDKHearsOfAKilledPeer(t *testing.T) {
	for _, peer := range []settings{overXDP, overUDP} {
		_, a, b := portPair(t, lab.Config{}, "net_af_xdp", peer)
		blocked := a.block(awaitMessage)
		b.kill()
		wantError(t, errorOf(blocked()), xnic.ErrPeerLost, "port is closed")
		a.wantCarriedBy(xnic.DeviceDPDK)
	}
}

func TestDPDKStartsAgainAfterKill(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		_, a, b := portPair(t, lab.Config{}, driver, overUDP)
		blocked := b.block(awaitMessage)
		a.kill()
		next := a.host.spawn(t)
		if left := attachedMode.must(next, a.host.addr.Addr()) != ""; left != (driver == "net_af_xdp") {
			t.Errorf("an XDP program is left: %v, which is not what docs/dpdk.md says", left)
		}
		successor := next.open(overPort(driver, a.host))
		wantError(t, errorOf(blocked()), xnic.ErrPeerLost, "restarted")
		join(successor, b)
		exchange(successor, b, mixedSizes(a), 1)
		successor.wantCarriedBy(xnic.DeviceDPDK)
		closeEndpoint.must(successor.process, none{})
		successor.wantNoProgram()
	})
}

func TestDPDKSparesTheOwnerOfABusyQueue(t *testing.T) {
	_, a, b := portPair(t, lab.Config{}, "net_af_xdp", overUDP)
	_, err := a.host.spawn(t).tryOpen(overPort("net_af_xdp", a.host))
	if err == nil {
		t.Fatal("two processes have one queue")
	}
	wantMention(t, err.Error(), "another program has the interface's queue")
	exchange(a, b, mixedSizes(a), 1)
}

func TestDPDKIsNeverPickedByAuto(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{})
	e := hosts[0].spawn(t).open(settings{DPDKArgs: overPort("net_af_packet", hosts[0]).DPDKArgs})
	if e.info.Device != xnic.DeviceXDP {
		t.Errorf("auto picked %+v", e.info)
	}
}
