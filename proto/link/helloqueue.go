package link

import (
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// maxQueuedHellos is two or three seconds of key exchanges. Dialers beyond it try again.
	maxQueuedHellos = 1 << 14
	// handshakeGap is how long other traffic may hold up the next key exchange. It is a little
	// more than one takes, so a busy station spends under half of its time on them.
	handshakeGap = 200 * time.Microsecond
)

// A helloQueue holds the hellos that wait for their key exchange, which costs as much as
// a hundred packets. Reading a hello into it costs next to nothing, so a storm of dials
// neither overflows the device's queue nor holds up the packets of open connections.
//
// The station takes at most one hello in each Tick: at once if nothing has arrived since
// the last Tick, and otherwise when handshakeGap has passed since the last key exchange.
type helloQueue struct {
	order  fifo.Queue[addrPair]
	hellos map[addrPair]wire.Hello // the latest from each path

	arrivals uint64        // the station's count of datagrams at the last Tick
	working  bool          // the last Tick made a key exchange, and the clock has not been read since
	dueAt    time.Duration // when the next one no longer yields to other traffic
}

func (q *helloQueue) len() int { return q.order.Len() }

// push queues a copy of a hello, and reports false if there is no room. A repeated hello
// keeps the place of the first, so dialers are served in order however often they retry.
func (q *helloQueue) push(from addrPair, hello wire.Hello) bool {
	_, queued := q.hellos[from]
	if !queued {
		if q.len() == maxQueuedHellos {
			return false
		}
		q.order.Push(from)
	}
	if q.hellos == nil {
		q.hellos = map[addrPair]wire.Hello{}
	}
	hello.Noise = slices.Clone(hello.Noise)
	q.hellos[from] = hello
	return true
}

// pop removes the oldest hello. An empty queue gives back the memory that a storm took.
func (q *helloQueue) pop() (addrPair, wire.Hello) {
	from := q.order.Pop()
	hello := q.hellos[from]
	delete(q.hellos, from)
	if q.len() == 0 {
		q.hellos = nil
		q.order.Trim()
		q.working = false // the next Tick that looks may be long after this key exchange
	}
	return from, hello
}

// takeTurn reports whether this Tick may make a key exchange. arrivals counts the
// datagrams that the station has received.
func (q *helloQueue) takeTurn(now time.Duration, arrivals uint64) bool {
	if q.working {
		q.dueAt = now + handshakeGap
	}
	idle := arrivals == q.arrivals
	q.arrivals = arrivals
	q.working = idle || now >= q.dueAt
	return q.working
}
