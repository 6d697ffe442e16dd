package manager

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link"
)

// Stats describes a manager.
type Stats struct {
	// These are present amounts. Connections counts the open trunks.
	Clients     int `json:"clients"`
	Keys        int `json:"keys"`
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	QueuedBytes int `json:"queued_bytes"`

	// Relayed counts the frames from clients that were passed on.
	Relayed uint64 `json:"relayed"`
	// BlocksCopied counts the blocks that found no slot free in their client's memory, and so took a copy more.
	BlocksCopied uint64 `json:"blocks_copied"`
	// Refused counts the clients that were not enrolled, and CutOff those that broke the rules.
	Refused uint64 `json:"refused"`
	CutOff  uint64 `json:"cut_off"`

	Link   link.Stats   `json:"link"`
	Device device.Stats `json:"device"`
}

// Stats returns the counters. It makes system calls.
func (m *Manager) Stats() Stats {
	stats := m.stats
	for _, t := range m.tenants {
		stats.Link.Add(&t.link.Stats)
		stats.Clients += len(t.clients)
		for trunk := range t.trunks.All() {
			if trunk.IsOpen() {
				stats.Connections++
			}
		}
	}
	for _, u := range m.users {
		stats.Keys += u.keys
		stats.Channels += u.relays
		stats.QueuedBytes += u.bytes
	}
	if m.device.Device != nil {
		stats.Device = m.device.Stats()
	}
	return stats
}

// Describe returns the device's address and description, which are zero until it is open.
func (m *Manager) Describe() (addr netip.AddrPort, description string) {
	if m.device.Device != nil {
		addr = m.device.Info().Addr
	}
	return addr, m.device.Description
}

// RoundTrips returns those of all connections.
func (m *Manager) RoundTrips() (trips link.RoundTrips) {
	for _, t := range m.tenants {
		t.link.AddRoundTrips(&trips)
	}
	return trips
}
