package xdpdev

import (
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/devicetest"
	"github.com/xnic-net/xnic/internal/lab"
	"github.com/xnic-net/xnic/internal/lab/labtest"
	"github.com/xnic-net/xnic/internal/udpdev"
)

func TestConformance(t *testing.T) {
	for _, test := range []struct {
		name string
		mtu  int
		a, b func(*lab.Host) devicetest.Side
	}{
		{"Generic", 1500, xdpSide(Generic), xdpSide(Generic)},
		{"NativeJumbo", 9000, xdpSide(Native), xdpSide(Native)},
		{"ToUDP", 1500, xdpSide(Auto), udpSide},
		{"FromUDP", 1500, udpSide, xdpSide(Native)},
	} {
		t.Run(test.name, func(t *testing.T) {
			hosts := labtest.New(t, lab.Config{MTU: test.mtu}).Hosts
			devicetest.Run(t, test.a(hosts[0]), test.b(hosts[1]))
		})
	}
}

func xdpSide(attach Attach) func(*lab.Host) devicetest.Side {
	return func(h *lab.Host) devicetest.Side {
		return devicetest.Side{XDP: true, Open: func(port uint16) (device.Device, error) {
			d, err := openOn(h, Config{Addr: netip.AddrPortFrom(h.Addr, port), Attach: attach})
			return steerable{d}, err
		}}
	}
}

func udpSide(h *lab.Host) devicetest.Side {
	return devicetest.Side{Open: func(port uint16) (device.Device, error) {
		var d *udpdev.Device
		err := h.Do(func() (err error) { d, err = udpdev.Open(netip.AddrPortFrom(h.Addr, port)); return err })
		return steerable{d}, err
	}}
}

// steerable puts a zero byte before the suite's arbitrary payloads, since the
// program leaves empty ones, and those marked bpf.ViaKernel, to the kernel.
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

func (s steerable) Path(to netip.AddrPort) device.Path { return steerablePath{s.Device.Path(to)} }

type steerablePath struct{ device.Path }

func (p steerablePath) Frame() []byte {
	frame := p.Path.Frame()
	if frame == nil {
		return nil
	}
	frame[0] = 0
	return frame[1:]
}

func (p steerablePath) Send(n int) { p.Path.Send(n + 1) }
