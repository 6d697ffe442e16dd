package xdpdev

import (
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/route"
)

const (
	// watchInterval spaces the system calls that ask what has changed.
	watchInterval = 10 * time.Millisecond
	// hopLifetime bounds the hops kept for peers that have gone, and the delay in
	// following what the kernel does not announce, such as an ICMP redirect.
	hopLifetime = 30 * time.Second
)

// network is what a device knows of its host's interfaces, routes and neighbours.
type network struct {
	routes *route.Table
	watch  *route.Watch

	addr      netip.Addr
	port      route.Port
	adrift    bool // addr has no port at present, and port is the last that it had
	headerLen int
	fits      int // the largest payload that the MTU allows at present

	hops               map[netip.Addr]*hop // by destination
	watchedAt, sweptAt time.Duration
}

// openNetwork finds the port of addr. closeNetwork is due even if it fails.
func (n *network) openNetwork(addr netip.Addr) (err error) {
	n.addr, n.hops = addr, map[netip.Addr]*hop{}
	if n.watch, err = route.NewWatch(); err != nil { // first, so that no change is missed
		return err
	}
	if n.routes, err = route.Open(); err != nil {
		return err
	}
	return n.findPort()
}

func (n *network) closeNetwork() {
	n.expireHops()
	if n.watch != nil {
		n.watch.Close()
	}
	if n.routes != nil {
		n.routes.Close()
	}
	n.watch, n.routes, n.adrift = nil, nil, true
}

func (n *network) findPort() error {
	port, err := n.routes.Port(n.addr)
	if n.adrift = err != nil; n.adrift {
		return err
	}
	n.port, n.headerLen = port, packet.HeaderLen(n.addr, port.VLAN)
	n.fits = min(port.MTU, port.Owner.MTU) - packet.Overhead(n.addr)
	return nil
}

// checkNetwork follows the changes that the kernel has announced.
func (d *Device) checkNetwork(now time.Duration) {
	if now-d.watchedAt < watchInterval || d.watch == nil {
		return
	}
	d.watchedAt = now
	changes := d.watch.Poll()
	if changes.Routes || now-d.sweptAt >= hopLifetime {
		d.sweptAt = now
		d.expireHops()
	}
	if len(changes.Neighbours) > 0 {
		d.expireHopsVia(changes.Neighbours)
	}
	if changes.Links {
		if before := d.port.Index; d.findPort() == nil && d.port.Index != before {
			d.homeGap = 0
			d.rehome()
		}
	}
}

func (n *network) expireHops() {
	for _, h := range n.hops {
		n.expire(h)
	}
}

func (n *network) expireHopsVia(neighbours []netip.Addr) {
	slices.SortFunc(neighbours, netip.Addr.Compare)
	for _, h := range n.hops {
		if _, changed := slices.BinarySearchFunc(neighbours, h.Addr, netip.Addr.Compare); changed {
			n.expire(h)
		}
	}
}
