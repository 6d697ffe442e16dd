package node

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/sleeper"
)

// A nullDevice serves a client whose manager keeps its port. It only gives the endpoint an address
// and a way to sleep. The client makes no link connection, so it never asks for a Path.
type nullDevice struct {
	*sleeper.Sleeper
	info device.Info
}

// Device returns the device of a client that a bare manager has enrolled.
func (a *Attachment) Device() (device.Device, error) {
	s, err := sleeper.New()
	if err != nil {
		return nil, err
	}
	addr := netip.AddrPortFrom(a.Manager.Addr.Addr(), a.Manager.Port)
	return &nullDevice{Sleeper: s, info: device.Info{Addr: addr, MaxPayload: int(a.Manager.MaxPayload)}}, nil
}

func (d *nullDevice) Info() device.Info                       { return d.info }
func (*nullDevice) Stats() device.Stats                       { return device.Stats{} }
func (*nullDevice) Err() error                                { return nil }
func (*nullDevice) Receive(time.Duration) []device.Datagram   { return nil }
func (*nullDevice) Keep(*device.Datagram) device.Hold         { return nil }
func (*nullDevice) Spin()                                     {}
func (*nullDevice) OpenPath(device.PathOptions) device.Path   { return nil }
func (*nullDevice) GSOThreshold() int                         { return 0 }
func (*nullDevice) SendTo(netip.AddrPort, netip.Addr, []byte) {}
func (*nullDevice) Flush() bool                               { return false }
