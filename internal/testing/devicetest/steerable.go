package devicetest

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// Steerable wraps both devices of a suite in which either is on AF_XDP.
func Steerable(d device.Device) device.Device { return steerable{d} }

// steerable puts a zero byte before the suite's arbitrary payloads, since the
// program leaves empty ones, and those marked bpf.ViaKernel, to the kernel. On a GSO path
// the byte is that mark.
type steerable struct{ device.Device }

func (s steerable) Info() device.Info {
	info := s.Device.Info()
	info.MaxPayload--
	return info
}

func (s steerable) Receive(now time.Duration) []device.Datagram {
	batch := s.Device.Receive(now)
	for i := range batch {
		batch[i].Payload = batch[i].Payload[1:]
	}
	return batch
}

func (s steerable) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	s.Device.SendTo(to, local, append([]byte{0}, payload...))
}

func (s steerable) OpenPath(options device.PathOptions) device.Path {
	p := &steerablePath{Path: s.Device.OpenPath(options)}
	if p.Path == nil {
		return nil
	}
	if options.GSO {
		p.first = wire.FlagViaKernel
	}
	return p
}

type steerablePath struct {
	device.Path
	first byte
	whole [device.MaxBatch][]byte
}

func (p *steerablePath) Reserve(frames [][]byte, size int) int {
	n := p.Path.Reserve(p.whole[:len(frames)], 1+size)
	for i := range n {
		p.whole[i][0] = p.first
		frames[i] = p.whole[i][1:]
	}
	return n
}

func (p *steerablePath) Commit(frames [][]byte) {
	for i, frame := range frames {
		p.whole[i] = p.whole[i][:1+len(frame)]
	}
	p.Path.Commit(p.whole[:len(frames)])
}
