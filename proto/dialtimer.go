package proto

import (
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/link"
)

const (
	// attemptDelay is how long an address may stay silent before another is tried (RFC 8305,
	// section 5). It doubles with each round, in case all the addresses are just slow.
	attemptDelay = 250 * time.Millisecond
	// attemptTick is the resolution of that delay.
	attemptTick = 50 * time.Millisecond
)

// A dialTimer ticks the dials that have somewhere else to go if they meet silence: those
// to several addresses, and those that a shared address has referred.
type dialTimer struct {
	running list.List[remote]
	timeout time.Duration // for all the attempts of one
	tickAt  time.Duration
}

// timedDial is the dialTimer's account of one dial.
type timedDial struct {
	silences      int           // the attempts that were given up for silence
	waited, total time.Duration // in this attempt, and in all
	node          list.Node[remote]
}

func (t *dialTimer) start(r *remote) {
	r.timed.waited = 0
	if !r.timed.node.Linked() {
		t.running.PushBack(&r.timed.node, r)
	}
}

func (t *dialTimer) deadline() time.Duration {
	if t.running.Len() == 0 {
		return link.Never
	}
	return t.tickAt
}

func (t *dialTimer) tick(now time.Duration) {
	t.tickAt = now + attemptTick
	for turns := t.running.Len(); turns > 0 && t.running.Len() > 0; turns-- {
		r := t.running.Front()
		t.running.PushBack(&r.timed.node, r)
		switch {
		case r.peer.IsOpen():
			r.stopTiming()
		case r.multiDial != nil:
			r.multiDial.tick(t.timeout)
		default:
			r.tickReferred(t.timeout)
		}
		r.timed.waited += attemptTick
		r.timed.total += attemptTick
	}
}
