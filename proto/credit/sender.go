package credit

import (
	"math"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// Unpaid messages that are at most unpaidGap apart make a run. Credit is cheaper for a
	// busy sender, so it asks for some after askAfter of them, and waits for it after waitAfter.
	unpaidGap = 10 * time.Millisecond
	askAfter  = 8
	waitAfter = 32
)

// A Sender is the send credit that one peer has given us. The zero Sender has none.
type Sender struct {
	bytes     int
	asked     bool // a want has had no answer yet
	dry       bool // the peer has answered that it has no more for now
	envelopes int  // that the peer has reserved for us

	unpaidRun    int
	lastUnpaidAt time.Duration
}

// Bytes returns the unspent credit.
func (s *Sender) Bytes() int { return s.bytes }

// Dry reports whether the peer has said that it has no credit to give.
func (s *Sender) Dry() bool { return s.dry }

// Pay spends the credit for a message, or reports that there is too little.
func (s *Sender) Pay(size int) bool {
	cost := Charge(size)
	if cost > s.bytes {
		return false
	}
	s.bytes -= cost
	return true
}

// Ask reports whether a want is to be sent. One is enough, and none helps after a dry answer.
func (s *Sender) Ask() bool {
	if s.asked || s.dry {
		return false
	}
	s.asked = true
	return true
}

// Add takes the words of a credit record. It reports false if the sum cannot be counted.
func (s *Sender) Add(amount, occasion, envelopes uint64) bool {
	if amount > uint64(math.MaxInt-s.bytes) {
		return false
	}
	*s = Sender{
		bytes:     s.bytes + int(amount),
		asked:     s.asked && occasion == wire.CreditUnasked,
		dry:       occasion == wire.CreditDry,
		envelopes: int(min(envelopes, reservedEnvelopes)),
	}
	return true
}

// Surrender gives up the unspent credit, and returns how much that is.
func (s *Sender) Surrender() int {
	unspent := s.bytes
	s.bytes = 0
	return unspent
}

// MaySendUnpaid reports whether a short message may leave without credit. The peer holds at
// most the given number of our envelopes, and must be sure to have room for this one too.
func (s *Sender) MaySendUnpaid(envelopes int, now time.Duration) bool {
	if envelopes+spareEnvelopes >= max(ownEnvelopes, s.envelopes) {
		return false
	}
	return s.dry || s.runAt(now) < waitAfter
}

// SentUnpaid counts such a message, and reports whether credit would now be worth asking for.
func (s *Sender) SentUnpaid(now time.Duration) (busy bool) {
	s.unpaidRun = s.runAt(now) + 1
	s.lastUnpaidAt = now
	return s.unpaidRun >= askAfter
}

func (s *Sender) runAt(now time.Duration) int {
	if now-s.lastUnpaidAt > unpaidGap {
		return 0
	}
	return s.unpaidRun
}
