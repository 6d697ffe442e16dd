package xdpdev

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/testing/devicetest"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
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
			return devicetest.Steerable(d), err
		}}
	}
}

func udpSide(h *lab.Host) devicetest.Side {
	return devicetest.Side{Open: func(port uint16) (device.Device, error) {
		var d *udpdev.Device
		err := h.Do(func() (err error) { d, err = udpdev.Open(netip.AddrPortFrom(h.Addr, port)); return err })
		return devicetest.Steerable(d), err
	}}
}
