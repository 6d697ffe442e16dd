//go:build ofi

package main

// #include "engine.h"
import "C"

import "github.com/xnic-net/xnic/proto/credit"

const (
	// All peers share these limits. credit.MayGrow lets one peer alone take three quarters of each.
	sharedSends  = C.XNIC_QUEUE_SIZE * 4 / 3
	sharedCopied = (16 << 20) * 4 / 3
	// Each peer may have this much even when peers that have stopped hold all that is shared.
	reservedSends  = 128
	reservedCopied = 64 << 10
	// copyCharge is about what an injected message takes besides its bytes.
	copyCharge = 512
)

// A backlog counts pending sends and remote accesses.
type backlog struct {
	sends  int
	copied int // the memory of those that were injected
}

// backlogs bounds an endpoint's pending sends, so that no peer can use up another's room.
type backlogs struct {
	total  backlog
	byPeer map[int]backlog // only those that are not empty
}

// hasRoom reports whether another send to a peer may start.
func (b *backlogs) hasRoom(peer int, inject bool) bool {
	own := b.byPeer[peer]
	maySend := own.sends < reservedSends || credit.MayGrow(own.sends, sharedSends-b.total.sends)
	mayCopy := own.copied < reservedCopied || credit.MayGrow(own.copied, sharedCopied-b.total.copied)
	return maySend && (mayCopy || !inject)
}

func (b *backlogs) add(op *operation, peer int) {
	op.peer = peer
	b.adjust(peer, 1, op.charge())
}

func (b *backlogs) remove(op *operation) { b.adjust(op.peer, -1, -op.charge()) }

func (b *backlogs) adjust(peer, sends, copied int) {
	b.total.sends += sends
	b.total.copied += copied
	own := b.byPeer[peer]
	own.sends += sends
	own.copied += copied
	if own.sends == 0 {
		delete(b.byPeer, peer)
		return
	}
	b.byPeer[peer] = own
}

func (op *operation) charge() int {
	if op.flags&C.FI_INJECT == 0 {
		return 0
	}
	return copyCharge + len(op.buf)
}
