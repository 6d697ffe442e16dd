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
		lab  lab.Config
		a, b func(*lab.Host) devicetest.Side
	}{
		{"Generic", lab.Config{}, xdpSide(Generic), xdpSide(Generic)},
		{"NativeJumbo", lab.Config{MTU: 9000}, xdpSide(Native), xdpSide(Native)},
		{"IPv6", lab.Config{IPv6: true}, xdpSide(Generic), xdpSide(Native)},
		{"Wildcard", lab.Config{}, wildcardSide(netip.IPv4Unspecified()), wildcardSide(netip.IPv6Unspecified())},
		{"ToUDP", lab.Config{}, xdpSide(Auto), udpSide},
		{"FromUDP", lab.Config{}, udpSide, xdpSide(Native)},
	} {
		t.Run(test.name, func(t *testing.T) {
			hosts := labtest.New(t, test.lab).Hosts
			devicetest.Run(t, test.a(hosts[0]), test.b(hosts[1]))
		})
	}
}

func xdpSide(attach Attach) func(*lab.Host) devicetest.Side {
	return func(h *lab.Host) devicetest.Side {
		return devicetest.Side{XDP: true, DSCP: devicetest.DSCP, Inside: h.Do, Open: func(port uint16) (device.Device, error) {
			d, err := openOn(h, Config{Addr: netip.AddrPortFrom(h.Addr, port), DSCP: devicetest.DSCP, Attach: attach})
			return devicetest.Steerable(d), err
		}}
	}
}

func wildcardSide(wildcard netip.Addr) func(*lab.Host) devicetest.Side {
	return func(h *lab.Host) devicetest.Side {
		return devicetest.Side{XDP: true, Addr: h.Addr, DSCP: devicetest.DSCP, Inside: h.Do, Open: func(port uint16) (device.Device, error) {
			d, err := openOn(h, Config{Addr: netip.AddrPortFrom(wildcard, port), DSCP: devicetest.DSCP})
			return devicetest.Steerable(d), err
		}}
	}
}

func udpSide(h *lab.Host) devicetest.Side {
	return devicetest.Side{Inside: h.Do, Open: func(port uint16) (device.Device, error) {
		var d *udpdev.Device
		err := h.Do(func() (err error) { d, err = udpdev.Open(netip.AddrPortFrom(h.Addr, port), 0); return err })
		return devicetest.Steerable(d), err
	}}
}
