package stream

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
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

	streams int
	staging []byte // the payload that is being written
	// holder, unless nil, has held records in the first held bytes of staging, for more to join their frame.
	holder   *stream
	held     int
	outgoing Frame // a field, so that it does not escape to the heap

	blocked list.List[stream] // those that wait for room in their connection
	unacked list.List[stream] // those that have consumed more than they have acknowledged
	ackAt   time.Duration     // zero unless the delayed-ACK timer runs

	sinks     pool.Pool[streamSink]
	discarded *BlockBuffer // takes the bytes of blocks that no handler wants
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

// Release sends the records that were waiting for more to share their frame.
func (m *Mux) Release() {
	if m.holder != nil {
		m.sendHeld(channel.Soon)
	}
}

func (m *Mux) sendHeld(when channel.Urgency) {
	s := m.holder
	records := m.staging[:m.held]
	m.dropHeld()
	s.send(KindRecords, records, when)
}

func (m *Mux) dropHeld() {
	m.holder = nil
	m.held = 0
}

// Deadline returns when Tick must next be called.
func (m *Mux) Deadline() time.Duration {
	if m.holder != nil {
		return 0
	}
	if m.ackAt == 0 && m.unacked.Len() == 0 {
		return link.Never
	}
	return m.ackAt
}

// Tick sends the held records. It starts the delayed-ACK timer, or sends the acknowledgements when that expires.
func (m *Mux) Tick(now time.Duration) {
	m.Release()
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
