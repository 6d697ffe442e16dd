package sim

import "time"

// frameOverhead is what Ethernet, IP and UDP add to a datagram.
const frameOverhead = 42

// A Bottleneck is a switch's port on the way to a host.
type Bottleneck struct {
	BytesPerSecond float64
	QueueBytes     float64
	// MarkBytes, unless it is zero, is the queue beyond which packets with ECT are marked.
	MarkBytes float64
	// Policer makes it a token bucket of QueueBytes, which delays nothing.
	Policer bool
	// Buffer, if set, is the memory that it shares with the switch's other ports.
	Buffer *SharedBuffer

	Dropped, Marked int
	busyUntil       time.Duration
}

// A SharedBuffer lets each port take as much as is still free, which is the dynamic threshold of
// Choudhury and Hahne with a factor of one.
type SharedBuffer struct {
	Bytes float64
	Ports []*Bottleneck
}

func (s *SharedBuffer) free(now time.Duration) float64 {
	free := s.Bytes
	for _, port := range s.Ports {
		free -= port.queued(now)
	}
	return free
}

// Delay returns how long a packet would now wait.
func (b *Bottleneck) Delay(now time.Duration) time.Duration { return max(b.busyUntil-now, 0) }

func (b *Bottleneck) queued(now time.Duration) float64 {
	return b.Delay(now).Seconds() * b.BytesPerSecond
}

// admit returns when a datagram leaves the queue and whether it has met congestion there, unless it is dropped.
func (b *Bottleneck) admit(now time.Duration, size int) (departure time.Duration, congested, admitted bool) {
	queued := b.queued(now)
	bytes := float64(size + frameOverhead)
	if queued+bytes > b.QueueBytes || b.Buffer != nil && queued+bytes > b.Buffer.free(now) {
		b.Dropped++
		return 0, false, false
	}
	b.busyUntil = max(now, b.busyUntil) + time.Duration(bytes/b.BytesPerSecond*float64(time.Second))
	if b.Policer {
		return now, false, true
	}
	return b.busyUntil, b.MarkBytes > 0 && queued > b.MarkBytes, true
}
