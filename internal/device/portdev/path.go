package portdev

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

type path struct {
	device   *Device
	from, to netip.AddrPort
	hop      *neighbour
	version  int // of the hop, when header was made
	header   packet.Header
	frame    []byte
}

// Path implements device.Sender.
func (d *Device) Path(to netip.AddrPort) device.Path {
	return &path{device: d, from: d.info.Addr, to: to}
}

// SendTo implements device.Sender.
func (d *Device) SendTo(to netip.AddrPort, payload []byte) {
	d.SendFrom(d.info.Addr.Port(), to, payload)
}

// SendFrom is SendTo from any port of the device's address.
func (d *Device) SendFrom(port uint16, to netip.AddrPort, payload []byte) {
	p := path{device: d, from: netip.AddrPortFrom(d.us.Addr, port), to: to}
	if frame := p.Frame(); len(frame) >= len(payload) && frame != nil {
		p.Send(copy(frame, payload))
	} else {
		d.stats.SendDropped++
	}
	// A handshake has no path to suspect, and its peer may have a new card.
	if d.port.Flush(); p.hop.found && d.now-p.hop.heardAt > trusted {
		d.seek(p.hop)
	}
}

// isForeign reports whether the peer's address is of the other family.
func (p *path) isForeign() bool { return p.to.Addr().BitLen() != p.from.Addr().BitLen() }

func (p *path) Frame() []byte {
	d := p.device
	if p.hop == nil || p.hop.version != p.version {
		p.hop = d.hopTo(p.to.Addr())
		to := p.to
		if p.isForeign() {
			to = p.from // for the header's length
		}
		p.version, p.header = p.hop.version, packet.NewHeader(d.us.MAC, p.hop.mac, 0, p.from, to)
	}
	if p.frame = d.port.Frame(); p.frame == nil {
		return nil
	}
	end := p.header.Len + d.info.MaxPayload
	return p.frame[p.header.Len:end:end]
}

func (p *path) Send(n int) {
	d := p.device
	switch {
	case p.isForeign():
		d.stats.SendDropped++
		return
	case !p.hop.found:
		p.header.Write(p.frame, n)
		d.keepFor(p.hop, parcel{p.frame[:p.header.Len+n], p.header.Len, p.to})
		return
	case d.config.Offload:
		p.header.WriteForOffload(p.frame, n)
	default:
		p.header.Write(p.frame, n)
	}
	d.port.Send(p.header.Len+n, d.config.Offload)
	d.stats.DPDKSent++
}

func (p *path) Suspect() {
	if p.hop != nil && !p.isForeign() {
		p.device.seek(p.hop)
	}
}

// Variant needs to reserve nothing, since every port of the address is the device's.
func (p *path) Variant(n int) device.Path {
	port := firstFreePort + (int(p.device.info.Addr.Port())+n%(freePorts-1)+1+freePorts-firstFreePort%freePorts)%freePorts
	return &path{device: p.device, from: netip.AddrPortFrom(p.from.Addr(), uint16(port)), to: p.to}
}

// Detour returns nil, since no kernel is behind the port.
func (p *path) Detour() device.Path { return nil }

// Train returns nil, since a burst already shares the cost of a call.
func (p *path) Train() device.Path { return nil }

func (p *path) Release() {}
