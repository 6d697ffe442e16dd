package node

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/sleeper"
)

// A silentDevice is that of a client whose manager keeps its port. It carries nothing, and
// gives the endpoint an address and a way to sleep.
type silentDevice struct {
	*sleeper.Sleeper
	info device.Info
}

// Device returns one for a client that a bare manager has enrolled.
func (a *Attachment) Device() (device.Device, error) {
	s, err := sleeper.New()
	if err != nil {
		return nil, err
	}
	addr := netip.AddrPortFrom(a.Manager.Addr.Addr(), a.Manager.Port)
	return &silentDevice{s, device.Info{Addr: addr, MaxPayload: int(a.Manager.MaxPayload)}}, nil
}

func (d *silentDevice) Info() device.Info                     { return d.info }
func (*silentDevice) Stats() device.Stats                     { return device.Stats{} }
func (*silentDevice) Err() error                              { return nil }
func (*silentDevice) Receive(time.Duration) []device.Datagram { return nil }
func (*silentDevice) Keep(*device.Datagram) device.Hold       { return nil }
func (*silentDevice) Spin()                                   {}
func (*silentDevice) Path(netip.AddrPort) device.Path         { return noPath{} }
func (*silentDevice) SendTo(netip.AddrPort, []byte)           {}
func (*silentDevice) Flush() bool                             { return false }

type noPath struct{}

func (noPath) Frame() []byte           { return nil }
func (noPath) Send(int)                {}
func (noPath) Suspect()                {}
func (noPath) Detour() device.Path     { return nil }
func (noPath) Train() device.Path      { return nil }
func (noPath) Variant(int) device.Path { return nil }
func (noPath) Release()                {}
