package msg

import "math"

// Limits bounds what an engine holds.
type Limits struct {
	Unexpected int // bytes for messages that have no receive yet, and credit for more
	Message    int // the size of the largest message that peers may send us
	Eager      int // the size of the largest message that is sent unasked
	Departed   int // bytes for the unread messages of departed peers, before those take from Unexpected
	Sends      int // the backlog for each peer
	Held       int // bytes of buffers for short messages that found no credit
	Envelopes  int // announced messages that have no receive yet
	Abandoned  int // abandoned receives that stay posted
	Discards   int // older ones that are remembered by a count; up to twice as many are

	// KeepMatches has a receive from AnyPeer wait for a peer that stalls or is slow.
	KeepMatches bool
	// Offer lets peers buffer our long messages, whose sends may then complete before a receive is posted.
	Offer bool
	Order Order
}

// DefaultLimits returns the limits that the manual states.
func DefaultLimits() Limits {
	return LimitsFor(64 << 20)
}

// LimitsFor returns the default limits for a pool of the given size.
func LimitsFor(unexpected int) Limits {
	// No host has more memory than this, and the arithmetic of credit cannot overflow below it.
	unexpected = min(unexpected, 1<<56)
	return Limits{
		Unexpected: unexpected,
		Message:    math.MaxInt,
		Eager:      32 << 10,
		Departed:   max(4*unexpected, 16<<20),
		Sends:      1 << 20,
		Held:       8 << 20,
		Envelopes:  1 << 21,
		Abandoned:  1 << 14,
		Discards:   1 << 19,
	}
}
