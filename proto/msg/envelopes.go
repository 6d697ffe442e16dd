package msg

// A receiver refuses an announcement once its sender has used up its share of
// Limits.Envelopes. That must never happen to a message whose send has completed. So
// each peer is sure of room for some envelopes, and completes no send beyond those.

const (
	// ownEnvelopes is how many every peer is sure of.
	ownEnvelopes = 256
	// reservedEnvelopes is how many a peer is promised when it first finds no credit.
	reservedEnvelopes = 4096 + spareEnvelopes
	// spareEnvelopes of either are left for the sends that then block, so that a sender
	// is slowed down instead of being refused.
	spareEnvelopes = 128
)

// An envelopeReserve is the room that each side has promised the other, or zero for ownEnvelopes.
type envelopeReserve struct {
	given int
	got   int
}

// reserveEnvelopes promises the peer more room, unless half of the limit is promised.
func (p *Peer) reserveEnvelopes() {
	e := p.engine
	if p.envelopes.given == 0 && e.reservedEnvelopes+reservedEnvelopes <= e.limits.Envelopes/2 {
		p.envelopes.given = reservedEnvelopes
		e.reservedEnvelopes += reservedEnvelopes
	}
}

func (p *Peer) hasRoomForEnvelope() bool {
	e := p.engine
	share := shareFactor * (e.limits.Envelopes - e.stats.Envelopes)
	return len(p.announcements) < max(ownEnvelopes, p.envelopes.given, share)
}

// sureOfEnvelope reports whether the peer must keep the envelope of our next message, and the spare ones.
// Every envelope that it holds stands for an operation in active.
func (p *Peer) sureOfEnvelope() bool {
	return p.active.Len()+spareEnvelopes < max(ownEnvelopes, p.envelopes.got)
}
