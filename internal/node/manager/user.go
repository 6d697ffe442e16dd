package manager

import "fmt"

// limits says what one user's clients may cost together, so that none can use up the manager.
type limits struct {
	clients, keys, trunks, relays, bytes int
	// clientRelays keeps one client from taking all of its user's.
	clientRelays int
}

var defaultLimits = limits{clients: 1024, keys: 64, trunks: 1 << 14, relays: 1 << 20, bytes: 512 << 20, clientRelays: 1 << 16}

// A user is what the clients of one uid hold. A tenant's trunks count for its owner.
type user struct {
	uid                                  uint32
	clients, keys, trunks, relays, bytes int
}

// enforceByteLimit cuts off the clients with most unread, until their users are within the limit.
// The client that was sent the frame which crossed the limit need not be one of them.
func (m *Manager) enforceByteLimit() {
	for m.overLimit {
		var worst *client
		for c := m.clients.Front(); c != nil; c = c.node.Next() {
			if c.isOverLimit() && (worst == nil || c.unread > worst.unread) {
				worst = c
			}
		}
		m.overLimit = worst != nil
		if m.overLimit {
			worst.cutOff(fmt.Errorf("it does not read, and its user's clients have %d MiB waiting", m.limits.bytes>>20))
		}
	}
}
