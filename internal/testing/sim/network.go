// Package sim runs the shipped protocol on a simulated network, in virtual time.
// One seed decides everything, so any run can be replayed.
package sim

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/flynn/noise"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// Faults is what the network does to each datagram.
type Faults struct {
	Loss, Duplication, Corruption float64 // probabilities
	Reordering                    float64 // the probability of a further delay, of up to Jitter
	Delay, Jitter                 time.Duration
	Late                          time.Duration // is added to that further delay
	// Routes, if set, are the further delays of parallel routes. Each packet takes one at random.
	Routes []time.Duration
	ECN    ECNFault
}

// An ECNFault is what a broken path does to the two bits.
type ECNFault uint8

// The faults.
const (
	ECNCarried  ECNFault = iota
	ECNBleached          // every packet arrives without ECT
	ECNAllMarked
	ECNDropped // no packet with ECT arrives
)

// A Network is hosts, the datagrams between them, and the clock.
type Network struct {
	Faults Faults
	// Filter, if set, sees each datagram as it is sent, and drops it by returning false.
	Filter func(from, to netip.AddrPort, datagram []byte) bool
	// GSO has devices offer GSO. Its batches take GSODelay longer, and with GSOBlocked never arrive.
	GSO, GSOBlocked bool
	GSODelay        time.Duration
	// ICMPErrors makes a host with no process answer that its port is closed, as often as Linux would.
	ICMPErrors  bool
	Bottlenecks map[netip.AddrPort]*Bottleneck
	// MaxPayload, unless it is zero, is the largest datagram that crosses. Larger ones just vanish.
	MaxPayload int
	Now        time.Duration

	random          *rand.Rand
	events          eventHeap
	buffers         *arena // nil unless a trial has lent one
	fakeKeyExchange func(private [32]byte) noise.DHFunc
	nodes           map[netip.AddrPort]*Node
	icmp            icmpLimits
	firewalls       map[netip.Addr]*firewall
	extraPorts      map[netip.AddrPort]*extraPort
	vacated         map[netip.AddrPort]bool // by nodes that have moved
}

// NewNetwork returns a network with no hosts.
func NewNetwork(random *rand.Rand, faults Faults) *Network {
	return &Network{
		Faults: faults, random: random,
		nodes: map[netip.AddrPort]*Node{}, Bottlenecks: map[netip.AddrPort]*Bottleneck{},
		icmp: icmpLimits{}, firewalls: map[netip.Addr]*firewall{}, extraPorts: map[netip.AddrPort]*extraPort{},
		vacated: map[netip.AddrPort]bool{},
	}
}

// firstHost is 10.0.0.1, which leaves room for sixteen million hosts.
const firstHost = 10<<24 + 1

// Addr returns the address of the i-th host.
func Addr(i int) netip.AddrPort {
	var ip [4]byte
	binary.BigEndian.PutUint32(ip[:], uint32(firstHost+i))
	return netip.AddrPortFrom(netip.AddrFrom4(ip), 7400)
}

// At has f run at a virtual time, after whatever is already due then.
func (n *Network) At(at time.Duration, f func()) {
	n.events.push(max(at, n.Now), f)
}

// RunUntil runs events until done, and reports false if limit comes first.
func (n *Network) RunUntil(limit time.Duration, done func() bool) bool {
	for !done() {
		if len(n.events.due) == 0 || n.events.due[0].at > limit {
			n.Now = max(n.Now, limit)
			return false
		}
		next := n.events.pop()
		n.Now = next.at
		next.run()
	}
	return true
}

// RunFor runs the events of a stretch of time.
func (n *Network) RunFor(d time.Duration) { n.RunUntil(n.Now+d, func() bool { return false }) }

func (n *Network) chance(p float64) bool { return p > 0 && n.random.Float64() < p }

func inGSOBatch(datagram []byte) bool {
	return len(datagram) > 0 && datagram[0]&wire.FlagViaKernel != 0
}

func (n *Network) send(from, to netip.AddrPort, payload []byte, ecn device.ECN) {
	filtered := n.Filter != nil && !n.Filter(from, to, payload)
	tooLarge := n.MaxPayload != 0 && len(payload) > n.MaxPayload
	if filtered || tooLarge || n.chance(n.Faults.Loss) {
		return
	}
	if inGSOBatch(payload) && n.GSOBlocked || ecn != device.NotECT && n.Faults.ECN == ECNDropped {
		return
	}
	if n.Faults.ECN == ECNBleached {
		ecn = device.NotECT
	}
	if n.Faults.ECN == ECNAllMarked && ecn != device.NotECT {
		ecn = device.CE
	}
	departure := n.Now
	if b := n.Bottlenecks[to]; b != nil {
		var congested, admitted bool
		departure, congested, admitted = b.admit(n.Now, len(payload))
		if !admitted {
			return
		}
		if congested && ecn != device.NotECT {
			ecn = device.CE
			b.Marked++
		}
	}
	batched := inGSOBatch(payload) // A flipped bit must not make a datagram part of a batch.
	if batched {
		departure += n.GSODelay
	}
	for again := true; again; again = n.chance(n.Faults.Duplication) {
		d := device.Datagram{Payload: n.buffers.clone(payload), Peer: from, ECN: ecn}
		if n.chance(n.Faults.Corruption) {
			d.Payload = n.corrupt(d.Payload)
		}
		n.At(departure+n.delay(), func() { n.arrive(to, d, batched) })
	}
}

func (n *Network) delay() time.Duration {
	f := &n.Faults
	delay := f.Delay
	if len(f.Routes) > 0 {
		delay += f.Routes[n.random.IntN(len(f.Routes))]
	}
	if n.chance(f.Reordering) {
		delay += f.Late + time.Duration(n.random.Int64N(int64(f.Jitter)+1))
	}
	return delay
}

func (n *Network) corrupt(b []byte) []byte {
	if n.chance(0.2) {
		return b[:n.random.IntN(len(b))]
	}
	b[n.random.IntN(len(b))] ^= 1 << n.random.IntN(8)
	return b
}

func (n *Network) arrive(to netip.AddrPort, d device.Datagram, batched bool) {
	node := n.nodes[to]
	switch {
	case batched && n.rejects(to.Addr(), d.Peer.Addr()):
		n.sendPortClosed(to, &d)
	case d.ICMP != device.NoICMP && n.extraPorts[to] != nil:
		n.extraPorts[to].icmp = append(n.extraPorts[to].icmp, d)
	case node != nil:
		node.enqueue(d)
	case n.ICMPErrors && d.ICMP == device.NoICMP && !n.vacated[to]:
		n.sendPortClosed(to, &d)
	}
}
