package msg

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
)

// Records in these tests are small, so that a few bytes make an eager or a bulk message.
const (
	testRecord = 96
	testEager  = 200
)

func newTestEngine(limits Limits) *Engine {
	limits.Eager = testEager
	return New(limits, Packets{
		Buffer: channel.Headroom + testRecord, Short: ShortLimit(testRecord),
		Keep: func([]byte) device.Hold { return nil },
	}, func(Event) {})
}

// An earlyPipe is a pipe that offers early transfers. A pipe moves records before pieces anyway.
type earlyPipe struct{ *channel.Pipe }

func (p earlyPipe) UnsentBulk() int { return 0 }

func (p earlyPipe) StartEarlyTransfer(id uint64, data []byte) channel.Transfer {
	return p.StartTransfer(id, data)
}

func pattern(seed, size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(seed*31 + i*7 + i>>8)
	}
	return b
}

// holdings returns all that an engine must have let go of once it has shut down.
func holdings(e *Engine) [9]int {
	s := e.Stats()
	return [...]int{
		s.Requests, s.Sends, s.Queued, s.Envelopes, s.UnexpectedBytes + s.DepartedBytes, s.PromisedBytes, s.Buffers,
		e.store.cells.Out + e.store.details.Out + e.store.offers.Out,
		e.copies + e.matcher.borrowers + e.matcher.abandoned.Len() + e.stalls.watched.Len() + e.stalls.prefetches,
	}
}
