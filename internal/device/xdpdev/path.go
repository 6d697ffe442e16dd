package xdpdev

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/udpdev"
)

// A path puts datagrams straight on the wire while its hop allows, and otherwise
// hands them to the kernel socket.
type path struct {
	device *Device
	hop    *hop
	direct bool // the frames last reserved are the ring's
	header packet.Header

	to     netip.AddrPort
	class  packet.TrafficClass
	kernel *udpdev.Path // also keeps an extra source port ours
}

// OpenPath implements device.Sender.
func (d *Device) OpenPath(options device.PathOptions) device.Path {
	kernel := d.kernel.socket.NewPath(options)
	if kernel == nil {
		return nil
	}
	if options.ViaKernel || options.GSO {
		return kernel
	}
	to := netip.AddrPortFrom(options.To.Addr().Unmap(), options.To.Port())
	p := &path{device: d, to: to, class: d.control.config.DSCP.OnPath(options), kernel: kernel}
	p.setHop(d.control.firstHop(options.Local, to.Addr()))
	return p
}

// firstHop returns the hop of a new path. On a wildcard address it leaves the look-up
// to the worker, since the kernel socket serves meanwhile as it did before.
func (c *control) firstHop(local, to netip.Addr) *hop {
	switch {
	case c.watch == nil, to.IsLoopback(), to.Is6() && to.IsLinkLocalUnicast():
		return new(hop) // no change would make it direct
	case c.wildcard:
		return &hop{key: hopKey{from: local.Unmap(), to: to}, expired: true}
	}
	return c.hops.get(hopKey{from: c.config.Addr.Addr(), to: to})
}

func (p *path) setHop(h *hop) {
	if h.direct && h != p.hop {
		port := &h.nic.host.port
		from := netip.AddrPortFrom(h.source, p.kernel.Port())
		p.header = packet.NewHeader(port.Owner.MAC, h.MAC, port.VLAN, from, p.to, p.class)
	}
	p.hop = h
}

func (p *path) Reserve(frames [][]byte, size int) int {
	d := p.device
	if !p.hop.direct || p.hop.expired {
		p.setHop(d.control.hops.renew(p.hop, d.now))
	}
	p.direct = p.hop.direct && p.hop.nic.rings.tx != nil
	if !p.direct {
		d.kernel.expectsReply = d.control.wildcard
		return p.kernel.Reserve(frames, size)
	}
	return p.hop.nic.rings.reserve(frames, p.header.Len, size)
}

func (p *path) Commit(frames [][]byte) {
	if !p.direct {
		p.kernel.Commit(frames)
		return
	}
	n := p.hop.nic
	maxPayload := n.host.mtu() - packet.Overhead(p.hop.source)
	for i, frame := range frames {
		if len(frame) <= maxPayload {
			n.rings.send(&p.header, len(frame))
			continue
		}
		// The MTU has shrunk, and a driver would not check. The kernel refuses and counts it.
		p.kernel.Commit(frames[i : i+1])
		n.rings.skip()
	}
}

func (p *path) Suspect() { p.device.control.hops.suspect(p.hop) }

func (p *path) Release() { p.kernel.Release() }
