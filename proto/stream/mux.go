package stream

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// ackDelay is how long an acknowledgement waits for a frame to be piggybacked on.
const ackDelay = 500 * time.Microsecond

// A Mux holds what the sessions of an endpoint share. Set its exported fields before any call.
type Mux struct {
	Channels  *Set
	MaxRecord int
	Random    func([]byte)

	streams  int
	staging  []byte // the payload that is being written
	outgoing Frame  // a field, so that it does not escape to the heap

	blocked list.List[stream] // those that wait for room in their connection
	unacked list.List[stream] // those that have consumed more than they have acknowledged
	ackAt   time.Duration     // zero unless the delayed-ACK timer runs
}

// Len returns the number of streams.
func (m *Mux) Len() int { return m.streams }

// Writable says that a connection may have room again.
func (m *Mux) Writable() {
	for s := m.blocked.Front(); s != nil; s = m.blocked.Front() {
		s.blockedNode.Unlink()
		s.channel.Resume()
	}
}

// Deadline returns when Tick must next be called.
func (m *Mux) Deadline() time.Duration {
	if m.ackAt == 0 && m.unacked.Len() == 0 {
		return link.Never
	}
	return m.ackAt
}

// Tick starts the delayed-ACK timer, or sends the acknowledgements when that expires.
func (m *Mux) Tick(now time.Duration) {
	switch {
	case now < m.Deadline():
	case m.ackAt == 0:
		m.ackAt = now + ackDelay
	default:
		for m.unacked.Len() > 0 {
			m.unacked.Front().send(KindAck, nil, channel.Now)
		}
		m.ackAt = 0
	}
}
