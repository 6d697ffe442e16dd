// Package credit is the flow control of the message layer: it bounds what a receiver stores
// for messages that have no receive yet. docs/flow-control.md explains the rules.
//
// A receiver has one Pool, and a Receiver for each peer's part of it. A sender has a Sender
// for each peer. They hold no messages: they are told of events and asked for decisions.
package credit

// A stored message takes an envelope, which holds its first bytes, and cells for the rest.
const (
	InlineBytes  = 8
	CellBytes    = cellSize - 8 // A cell also holds a pointer to the next.
	cellSize     = 256
	envelopeSize = 128
)

// Charge returns the credit that a message costs, which is no less than the memory that it takes.
func Charge(size int) int {
	cells := uint(size+CellBytes-1-InlineBytes) / CellBytes
	return envelopeSize + int(cells)*cellSize
}

// A receiver refuses an announcement once its sender has used up its share of the envelopes.
// That must never happen to a message whose send has completed. So each peer is sure of room
// for some envelopes, and completes no send beyond those.
const (
	// ownEnvelopes is how many every peer is sure of.
	ownEnvelopes = 256
	// reservedEnvelopes is how many a peer is promised when it first finds no credit.
	reservedEnvelopes = 4096 + spareEnvelopes
	// spareEnvelopes are left for the sends that then block, so that a sender is slowed down
	// instead of being refused.
	spareEnvelopes = 128
)

// shareFactor lets a peer hold three times what is left free. One peer alone then gets three
// quarters of a resource, many get equal parts, and some is always left for a newcomer.
// These are the dynamic thresholds of Choudhury and Hahne (IEEE/ACM ToN, 1998).
const shareFactor = 3

// MayGrow reports whether a peer that holds some units of a resource may have one more.
func MayGrow(held, free int) bool { return held < shareFactor*free }

// shareOf returns how many more units a peer may have.
func shareOf(held, free int) int { return (shareFactor*free - held) / (shareFactor + 1) }
