package sim

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
)

// Linux sends a host ICMP errors in bursts of icmpBurst, and then one in each icmpGap
// (net.ipv4.icmp_ratelimit).
const (
	icmpBurst = 6
	icmpGap   = time.Second
)

// flowLife is how long a firewall remembers a flow that carries nothing.
const flowLife = 2 * time.Second

// icmpLimits holds, for each sender and receiver of errors, until when its allowance is spent.
type icmpLimits map[[2]netip.Addr]time.Duration

func (l icmpLimits) allow(from, to netip.Addr, now time.Duration) bool {
	hosts := [2]netip.Addr{from, to}
	spentUntil := max(l[hosts], now) + icmpGap
	if spentUntil > now+icmpBurst*icmpGap {
		return false
	}
	l[hosts] = spentUntil
	return true
}

// sendPortClosed has the host at an address answer a datagram with "port unreachable".
func (n *Network) sendPortClosed(at netip.AddrPort, d *device.Datagram) {
	if !n.icmp.allow(at.Addr(), d.Peer.Addr(), n.Now) {
		return
	}
	sender := d.Peer
	icmp := device.Datagram{Payload: d.Payload, Peer: at, ICMP: device.PortClosed}
	n.At(n.Now+n.delay(), func() { n.arrive(sender, icmp, false) })
}

// A firewall is that of a host on AF_XDP, which only GSO batches meet. It tracks their flows
// from the start, and once it is strict it admits only those that it remembers.
type firewall struct {
	strict bool
	flows  map[netip.Addr]time.Duration // by source: when it is forgotten
}

func (n *Network) firewallOf(host netip.Addr) *firewall {
	if n.firewalls[host] == nil {
		n.firewalls[host] = &firewall{flows: map[netip.Addr]time.Duration{}}
	}
	return n.firewalls[host]
}

// RejectGSO has a host's firewall answer GSO batches with "port unreachable" from now on,
// but for flows that are under way.
func (n *Network) RejectGSO(host netip.Addr) { n.firewallOf(host).strict = true }

// rejects reports whether the firewall of a host stops a datagram of a GSO batch.
func (n *Network) rejects(host, source netip.Addr) bool {
	f := n.firewallOf(host)
	if f.strict && n.Now >= f.flows[source] {
		return true
	}
	f.flows[source] = n.Now + flowLife
	return false
}
