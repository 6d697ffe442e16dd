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
	p.setHop(d.control.hops.get(to.Addr()))
	return p
}

func (p *path) setHop(h *hop) {
	if h.direct && h != p.hop {
		host := &p.device.control.host
		from := netip.AddrPortFrom(host.addr, p.kernel.Port())
		p.header = packet.NewHeader(host.port.Owner.MAC, h.MAC, host.port.VLAN, from, p.to, p.class)
	}
	p.hop = h
}

func (p *path) Reserve(frames [][]byte, size int) int {
	d := p.device
	if !p.hop.direct || p.hop.expired {
		p.setHop(d.control.hops.renew(p.hop, d.now))
	}
	p.direct = p.hop.direct && d.rings.tx != nil
	if !p.direct {
		return p.kernel.Reserve(frames, size)
	}
	return d.rings.reserve(frames, p.header.Len, size)
}

func (p *path) Commit(frames [][]byte) {
	if !p.direct {
		p.kernel.Commit(frames)
		return
	}
	d := p.device
	for i, frame := range frames {
		if len(frame) <= d.control.host.maxPayload {
			d.rings.send(&p.header, len(frame))
			continue
		}
		// The MTU has shrunk, and a driver would not check. The kernel refuses and counts it.
		p.kernel.Commit(frames[i : i+1])
		d.rings.skip()
	}
}

func (p *path) Suspect() { p.device.control.hops.suspect(p.hop) }

func (p *path) Release() { p.kernel.Release() }
