package xdpdev

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/udpdev"
)

// A path puts datagrams straight on the wire while its hop allows, and otherwise
// hands them to the kernel socket.
type path struct {
	device *Device
	hop    *hop
	direct bool // the way of the frame last lent
	frame  []byte
	header packet.Header

	to     netip.AddrPort
	kernel *udpdev.Path
}

// Path implements device.Sender.
func (d *Device) Path(to netip.AddrPort) device.Path {
	to = netip.AddrPortFrom(to.Addr().Unmap(), to.Port())
	p := &path{device: d, to: to, kernel: d.kernel.PathTo(to)}
	p.takeHop(firstInquiry)
	return p
}

// Variant implements device.Path. The kernel's socket for the port keeps it ours.
func (p *path) Variant(n int) device.Path {
	v := *p
	if v.kernel = p.kernel.FromPort(n); v.kernel == nil {
		return nil
	}
	v.takeHop(firstInquiry)
	return &v
}

// Train goes through the kernel, whose one pass for a whole train beats a copy and a pass
// for each frame. In zero-copy mode a frame needs neither.
func (p *path) Train() device.Path {
	if p.device.info.ZeroCopy {
		return nil
	}
	return p.kernel.Train()
}

func (p *path) Detour() device.Path { return p.kernel }

func (p *path) Release() { p.kernel.Release() }

func (p *path) takeHop(inquiry time.Duration) {
	d := p.device
	if p.hop = d.hopTo(p.to.Addr(), inquiry); p.hop.direct {
		p.header = packet.NewHeader(d.port.Owner.MAC, p.hop.MAC, d.port.VLAN, netip.AddrPortFrom(d.addr, p.kernel.Port()), p.to)
	}
}

// renewHop replaces a hop that has had its time.
func (p *path) renewHop() {
	switch h := p.hop; {
	case h.expired:
		p.takeHop(firstInquiry)
	case h.inquiryIsOver(p.device.now):
		p.device.expire(h)
		p.takeHop(min(2*h.inquiry, longInquiry))
	}
}

func (p *path) Frame() []byte {
	d := p.device
	if !p.hop.direct {
		p.renewHop()
	}
	if p.direct = p.hop.direct && d.canSendDirectly(); !p.direct {
		frame := p.kernel.Frame()
		return frame[:min(len(frame), d.info.MaxPayload)]
	}
	if p.frame = d.frame(); p.frame == nil {
		return nil
	}
	end := p.header.Len + d.info.MaxPayload
	return p.frame[p.header.Len:end:end]
}

func (p *path) Send(n int) {
	switch d := p.device; {
	case !p.direct:
		p.hop.noteInquiry(d.now)
		p.kernel.Send(n)
	case n <= d.fits:
		p.header.Write(p.frame, n)
		d.send(p.header.Len + n)
	default:
		// The MTU has shrunk, and a driver would not check. The kernel refuses and counts it.
		if frame := p.kernel.Frame(); frame != nil {
			p.kernel.Send(copy(frame, p.frame[p.header.Len:][:n]))
		}
	}
}

// Suspect has the neighbour confirmed and looked up again. The kernel never sees what
// goes directly, so by itself it would be slow to notice that an address has changed.
func (p *path) Suspect() {
	if h := p.hop; h.direct {
		p.device.confirm(h)
		p.device.expire(h)
	}
}
