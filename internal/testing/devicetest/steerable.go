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
// program leaves empty ones, and those marked bpf.ViaKernel, to the kernel. In a train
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

func (s steerable) SendTo(to netip.AddrPort, payload []byte) {
	s.Device.SendTo(to, append([]byte{0}, payload...))
}

func (s steerable) Path(to netip.AddrPort) device.Path { return steerablePath{Path: s.Device.Path(to)} }

type steerablePath struct {
	device.Path
	first byte
}

func (p steerablePath) Train() device.Path {
	if train := p.Path.Train(); train != nil {
		return steerablePath{train, wire.FlagViaKernel}
	}
	return nil
}

func (p steerablePath) Detour() device.Path {
	if detour := p.Path.Detour(); detour != nil {
		return steerablePath{Path: detour}
	}
	return nil
}

func (p steerablePath) Frame() []byte {
	frame := p.Path.Frame()
	if frame == nil {
		return nil
	}
	frame[0] = p.first
	return frame[1:]
}

func (p steerablePath) Send(n int) { p.Path.Send(n + 1) }
