package hwtest

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/safchain/ethtool"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

var readInfo = newRole("queueInfo", func(a *agent, _ none) (xnic.Info, error) { return a.Info(), nil })

// rank starts one more process on the host, with an endpoint on any port.
func (h *host) rank(t *testing.T, s settings) *end {
	t.Helper()
	s.Addr = netip.AddrPortFrom(h.addr.Addr(), 0).String()
	return h.spawn(t).open(s)
}

func (h *host) ranks(t *testing.T, count int) (ends []*end) {
	t.Helper()
	for range count {
		ends = append(ends, h.rank(t, overXDP))
	}
	return ends
}

// exchangeShort has each of some ends exchange short messages with each of others, and checks them all.
func exchangeShort(some, others []*end, messages int) {
	for _, a := range some {
		for _, b := range others {
			join(a, b)
			exchange(a, b, slices.Repeat([]int{8}, messages), 1)
		}
	}
}

// xdpShare returns the part of the AF_XDP ends' datagrams that took a ring during work,
// for whichever end and direction did worst.
func xdpShare(ends []*end, work func()) float64 {
	var before []xnic.Stats
	for _, e := range ends {
		before = append(before, e.stats())
	}
	work()
	share := 1.0
	for i, e := range ends {
		was := before[i].Device
		is := e.stats().Device
		if e.info.Device == xnic.DeviceXDP {
			in, out := float64(is.XDPReceived-was.XDPReceived), float64(is.XDPSent-was.XDPSent)
			share = min(share, in/(in+float64(is.KernelReceived-was.KernelReceived)), out/(out+float64(is.KernelSent-was.KernelSent)))
		}
	}
	return share
}

// awaitSteering exchanges messages until over 99% of every end's datagrams go through AF_XDP.
func awaitSteering(some, others []*end) {
	some[0].t.Helper()
	eventually(some[0].t, "AF_XDP carries over 99%", func() bool {
		return xdpShare(slices.Concat(some, others), func() { exchangeShort(some, others, 100) }) > 0.99
	})
}

func TestFourRanksAHostShareEightQueues(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{Bridge: true, Queues: 8})
	left, right := hosts[0].ranks(t, 4), hosts[1].ranks(t, 4)
	all := slices.Concat(left, right)
	awaitSteering(left, right)
	share := xdpShare(all, func() { exchangeShort(left, right, 300) })
	t.Logf("once steered, AF_XDP carried %.2f%% for the end that did worst", 100*share)
	if !(share > 0.99) {
		t.Error("want over 99%")
	}
	// No datagram vanished between the hosts, not even during the search.
	eventually(t, "every datagram sent has arrived", func() bool {
		var sent, received uint64
		for _, e := range all {
			s := e.stats().Device
			sent = sent + s.XDPSent + s.KernelSent
			received = received + s.XDPReceived + s.KernelReceived
		}
		return sent == received
	})
}

func TestRanksStartAndDieInAnyOrder(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 0, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{Bridge: true, Queues: 3})
			ranks, peer := hosts[0].ranks(t, 3), hosts[1].ranks(t, 1)
			for _, i := range order {
				successor := hosts[0].spawn(t)
				queue := readInfo.must(ranks[i].process, none{}).Queue
				ranks[i].kill()
				ranks[i] = successor.open(settings{Device: xnic.DeviceXDP, Addr: netip.AddrPortFrom(hosts[0].addr.Addr(), 0).String()})
				if got := ranks[i].info.Queue; got != queue {
					t.Errorf("the successor on queue %d took queue %d", queue, got)
				}
				awaitSteering(ranks, peer)
			}
			for _, i := range order {
				ranks[i].kill()
			}
			hosts[0].spawn(t).wantNoProgram()
		})
	}
}

func TestMoreProcessesThanQueues(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{Bridge: true, Queues: 2})
	var opens []func() (xnic.Info, error)
	var ranks []*end
	for range 6 {
		ranks = append(ranks, &end{process: hosts[0].spawn(t)})
	}
	for _, e := range ranks {
		opens = append(opens,
			openEndpoint.start(e.process, settings{Addr: netip.AddrPortFrom(hosts[0].addr.Addr(), 0).String(), Key: testKey}))
	}
	var queues []int
	for i, e := range ranks {
		var err error
		e.info, err = opens[i]()
		check(t, err)
		if e.info.Device == xnic.DeviceXDP {
			queues = append(queues, e.info.Queue)
		} else {
			wantMention(t, e.info.Reason, "no free queue")
		}
	}
	slices.Sort(queues)
	if !slices.Equal(queues, []int{0, 1}) {
		t.Errorf("the queues taken are %v", queues)
	}
	awaitSteering(ranks, hosts[1].ranks(t, 1))
}

func TestAStoppedRankStallsNoOther(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{Bridge: true, Queues: 4})
	ranks, peer := hosts[0].ranks(t, 2), hosts[1].ranks(t, 1)
	awaitSteering(ranks, peer)
	first := ranks[0].cmd.Process
	check(t, first.Signal(syscall.SIGSTOP))
	defer func() { check(t, first.Signal(syscall.SIGCONT)) }()
	awaitSteering([]*end{ranks[1], hosts[0].rank(t, overXDP)}, peer)
}

// On a bare pair a frame arrives on the queue that sent it, whatever its ports.
func TestAHashOfAddressesAloneIsFollowed(t *testing.T) {
	_, hosts := labHosts(t, lab.Config{Queues: 4})
	a, others := hosts[0].ranks(t, 1), hosts[1].ranks(t, 3)
	b := others[2:]
	others[0].kill() // now each could move to the other's queue, and both at once would not help
	awaitSteering(a, b)
	here, there := readInfo.must(a[0].process, none{}), readInfo.must(b[0].process, none{})
	if here.Queue != there.Queue {
		t.Errorf("one end says %v and the other %v", here, there)
	}
}

// On a bare pair, the kernel spreads a UDP peer's ports over the queues that it sends on.
func TestQueueCountChangesUnderTraffic(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Queues: 8})
	// veth wants no more queues to send on than its other end has to receive on.
	setQueues := func(rx, tx uint32) {
		setChannels(t, l.Hosts[1], func(c *ethtool.Channels) { c.TxCount = 1 })
		setChannels(t, l.Hosts[0], func(c *ethtool.Channels) { c.RxCount = rx })
		setChannels(t, l.Hosts[1], func(c *ethtool.Channels) { c.TxCount = tx })
	}
	setQueues(1, 1)
	a := []*end{hosts[0].rank(t, settings{Device: xnic.DeviceXDP, Attach: xnic.AttachNative})}
	var peers []*end
	for range 5 {
		peers = append(peers, hosts[1].rank(t, overUDP))
	}
	for _, count := range []uint32{4, 8, 5} {
		awaitSteering(a, peers)
		join(a[0], peers[0])
		sizes := slices.Repeat([]int{8}, 2000)
		ping := follow.start(a[0].process, script{Peer: a[0].peer, Sizes: sizes, Window: 1, Steps: []step{sendStep, receiveStep}})
		pong := follow.start(peers[0].process,
			script{Peer: peers[0].peer, Sizes: sizes, Window: 1, Steps: []step{receiveStep, sendStep}})
		setQueues(max(count, uint32(readInfo.must(a[0].process, none{}).Queue+1)), count)
		both(t, ping, pong)
	}
	awaitSteering(a, peers)
	if s := a[0].stats().Device; s.Missed == 0 {
		t.Errorf("no datagram ever came on a new queue: %+v", s)
	}
}

func setChannels(t *testing.T, h *lab.Host, change func(*ethtool.Channels)) {
	t.Helper()
	check(t, h.Do(func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		channels, err := tool.GetChannels(h.Interface)
		if err != nil {
			return err
		}
		change(&channels)
		return errorOf(tool.SetChannels(h.Interface, channels))
	}))
}

func TestAUDPPeerSteersIntoAQueue(t *testing.T) {
	for name, bridge := range map[string]bool{"bridge": true, "pair": false} {
		t.Run(name, func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{Bridge: bridge, Queues: 8})
			var peers []*end
			for range 5 { // that all hit the queue by luck happens once in 30,000 times
				peers = append(peers, hosts[1].rank(t, overUDP))
			}
			awaitSteering(hosts[0].ranks(t, 1), peers)
		})
	}
}
