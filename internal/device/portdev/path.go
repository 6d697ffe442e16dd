package portdev

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

type path struct {
	device   *Device
	from, to netip.AddrPort
	class    packet.TrafficClass
	hop      *neighbour
	version  int // of the hop, when header was made
	header   packet.Header
}

// OpenPath implements device.Sender. An extra source port needs no reservation, since every
// port of the address is the device's.
func (d *Device) OpenPath(options device.PathOptions) device.Path {
	if options.ViaKernel {
		return nil
	}
	port := int(d.info.Addr.Port())
	if options.SourcePort != 0 {
		distance := 1 + (options.SourcePort-1)%(freePorts-1) // never a whole turn, which would give our own
		port = firstFreePort + (port+distance+freePorts-firstFreePort%freePorts)%freePorts
	}
	from := netip.AddrPortFrom(d.self.Addr, uint16(port))
	return &path{device: d, from: from, to: options.To, class: d.config.DSCP.OnPath(options)}
}

// GSOThreshold implements device.Sender. A burst already shares the cost of a call.
func (d *Device) GSOThreshold() int { return 0 }

// SendTo implements device.Sender.
func (d *Device) SendTo(to netip.AddrPort, _ netip.Addr, payload []byte) {
	d.SendFrom(d.info.Addr.Port(), to, payload)
}

// SendFrom implements device.Ports.
func (d *Device) SendFrom(port uint16, to netip.AddrPort, payload []byte) {
	p := path{device: d, from: netip.AddrPortFrom(d.self.Addr, port), to: to, class: d.config.DSCP.With(device.NotECT)}
	var frames [1][]byte
	if len(payload) > d.info.MaxPayload || p.Reserve(frames[:], len(payload)) == 0 {
		d.stats.SendDropped++
		d.port.Flush()
		return
	}
	copy(frames[0], payload)
	p.Commit(frames[:])
	d.port.Flush()
	// A handshake has no path to suspect, and its peer may have a new card.
	if p.hop.resolved && d.now-p.hop.heardAt > reachableTime {
		d.neighbours.resolve(p.hop, d.now)
	}
}

// isForeign reports whether the peer's address is of the other family.
func (p *path) isForeign() bool { return p.to.Addr().BitLen() != p.from.Addr().BitLen() }

func (p *path) findHop() {
	d := p.device
	next := p.to.Addr()
	if gateway := d.config.Gateway; gateway.IsValid() && !gateway.Contains(next) {
		next = gateway.Addr()
	}
	to := p.to
	if p.isForeign() {
		to = p.from // for the header's length
	}
	p.hop = d.neighbours.get(next)
	p.version = p.hop.version
	p.header = packet.NewHeader(d.self.MAC, p.hop.mac, 0, p.from, to, p.class)
}

func (p *path) Reserve(frames [][]byte, size int) int {
	if p.hop == nil || p.hop.version != p.version {
		p.findHop()
	}
	n := min(len(frames), device.MaxBatch)
	if !p.hop.resolved {
		n = min(n, 1) // a solicitation would overwrite the others
	}
	end := p.header.Len + size
	for i := range n {
		frame := p.device.port.FrameAt(i)
		if frame == nil {
			return i
		}
		frames[i] = frame[p.header.Len:end:end]
	}
	return n
}

func (p *path) Commit(frames [][]byte) {
	d := p.device
	if p.isForeign() {
		d.stats.SendDropped += uint64(len(frames))
		return
	}
	offload := d.config.Offload && p.hop.resolved
	for _, payload := range frames {
		frame := d.port.FrameAt(0)[:p.header.Len+len(payload)]
		if offload {
			p.header.WriteForOffload(frame, len(payload))
		} else {
			p.header.Write(frame, len(payload))
		}
		if !p.hop.resolved {
			d.neighbours.enqueue(p.hop, pendingFrame{frame: frame, headerLen: p.header.Len, to: p.to}, d.now)
			return
		}
		d.port.Send(len(frame), offload)
		d.stats.DPDKSent++
	}
}

func (p *path) Suspect() {
	if p.hop != nil && !p.isForeign() {
		p.device.neighbours.resolve(p.hop, p.device.now)
	}
}

func (p *path) Release() {}
