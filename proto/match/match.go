// Package match pairs messages with receives by MPI's rule: a message goes to the
// oldest receive that it fits, and a receive takes the oldest message of a peer that
// fits it. Where a receive fits the messages of several peers, those take turns.
//
// Both searches take amortised constant time for each distinct shape of receive in
// use, however many entries are queued. Entries are hashed only once a search has
// had to look past the oldest, so traffic that matches in order is never hashed at all.
package match

// A Key is the part of a message's envelope that receives select on.
type Key struct {
	Peer  int
	Tag   uint64
	Space uint32
}

// A Shape says which parts of a key a receive disregards.
type Shape struct {
	Ignore  uint64 // bits of the tag
	AnyPeer bool
}

// reduce clears what the shape disregards.
func (s Shape) reduce(k Key) Key {
	k.Tag &^= s.Ignore
	if s.AnyPeer {
		k.Peer = 0
	}
	return k
}

// A Pattern is what a receive asks for.
type Pattern struct {
	Key
	Shape
}

// Fits reports whether a message with key k is one that p asks for.
func (p *Pattern) Fits(k Key) bool {
	return (p.Tag^k.Tag)&^p.Ignore == 0 && p.Space == k.Space && (p.AnyPeer || p.Peer == k.Peer)
}
