package manager

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link"
)

// Stats describes a manager.
type Stats struct {
	// Present amounts. Connections counts those that are open, to other tenants.
	Clients     int `json:"clients"`
	Keys        int `json:"keys"`
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	QueuedBytes int `json:"queued_bytes"`

	// Relayed counts the frames from clients that were passed on.
	Relayed uint64 `json:"relayed"`
	// Refused counts the clients that were not enrolled, and CutOff those that broke the rules.
	Refused uint64 `json:"refused"`
	CutOff  uint64 `json:"cut_off"`

	Link   link.Stats   `json:"link"`
	Device device.Stats `json:"device"`
}

// Stats returns the counters. It makes system calls.
func (m *Manager) Stats() Stats {
	stats := m.stats
	for _, s := range m.tenants {
		stats.Link.Add(&s.link.Stats)
		stats.Clients += len(s.clients)
		for _, t := range s.trunks {
			if t.open {
				stats.Connections++
			}
		}
	}
	for _, u := range m.users {
		stats.Keys, stats.Channels, stats.QueuedBytes = stats.Keys+u.keys, stats.Channels+u.relays, stats.QueuedBytes+u.bytes
	}
	if m.device.Device != nil {
		stats.Device = m.device.Stats()
	}
	return stats
}
