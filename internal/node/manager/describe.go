package manager

import (
	"net/netip"

	"github.com/xnic-net/xnic/proto/link"
)

// Describe returns the device's address and description, which are zero until it is open.
func (m *Manager) Describe() (addr netip.AddrPort, description string) {
	if m.device.Device != nil {
		addr = m.device.Info().Addr
	}
	return addr, m.device.Description
}

// RoundTrips returns those of all connections.
func (m *Manager) RoundTrips() (trips link.RoundTrips) {
	for _, s := range m.tenants {
		s.link.AddRoundTrips(&trips)
	}
	return trips
}
