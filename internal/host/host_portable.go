//go:build !linux || portable

package host

import (
	"errors"
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/proto"
)

// ErrManagerLost never occurs, since this build has no node manager.
var ErrManagerLost = errors.New("xnic: node manager lost")

type system struct{}

func (r *Resources) openDevice() (err error) {
	r.Choice, err = devices.Open(r.config.Device)
	if r.config.Device.Kind != devices.UDP {
		r.Reason = "this system has no AF_XDP and no node manager, which need Linux"
	}
	return err
}

// Attach has nothing to add to the stack.
func (r *Resources) Attach(*proto.Stack) error {
	r.WhyNoSharedMemory = "xnic's shared memory needs Linux"
	return nil
}

// Stats returns zeros.
func (*Resources) Stats() Stats { return Stats{} }

// Close closes the device.
func (r *Resources) Close() error { return r.Device.Close() }

// ServeStats does nothing, since there is no xnic stat to ask.
func (*Resources) ServeStats(netip.AddrPort, func() any) error { return nil }

// CloseStats does nothing.
func (*Resources) CloseStats() {}

// BareManager returns the zero address.
func BareManager(string) netip.Addr { return netip.Addr{} }
