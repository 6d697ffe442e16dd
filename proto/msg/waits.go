package msg

import (
	"cmp"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
)

const (
	// MaxWaits bounds the operations that Waits describes.
	MaxWaits = 32
	// waitsOfAList keeps the receives for one peer from crowding out all else.
	waitsOfAList = 8
)

// A Wait describes an operation that has not finished.
type Wait struct {
	Op string `json:"op"`
	// Call is the number of a collective among those of its group, from 1.
	Call uint64 `json:"call,omitempty"`
	// For says what must happen next.
	For string `json:"for"`
	// Blocked says that a goroutine waits for the result.
	Blocked bool `json:"blocked"`
	// Peer is -1 for any.
	Peer     int    `json:"peer"`
	PeerAddr string `json:"peer_addr,omitempty"`
	// Tag is nil for an operation that has none. A receive does not compare the bits in Ignore.
	Tag    *uint64       `json:"tag,omitempty"`
	Ignore uint64        `json:"ignore,omitempty"`
	Space  uint32        `json:"space,omitempty"`
	Bytes  int           `json:"bytes"`
	Age    time.Duration `json:"age_ns"`
}

// Waits counts the unfinished operations, and describes some: first those that are
// waited for, and then the oldest. It looks only at awaited and at the head of each
// list, so its cost does not grow with the number of operations.
func (e *Engine) Waits(now time.Duration, awaited []*Op) (waits []Wait, pending int) {
	// A task shows as its parts, which have peers, and a listener as what it listens for.
	ops := slices.DeleteFunc(slices.Clone(awaited), func(op *Op) bool {
		return op.Done() || op.kind == kindTask || op.kind == kindListen
	})
	look := func(l *list.List[Op]) {
		pending += l.Len()
		op := l.Front()
		for range min(l.Len(), waitsOfAList) {
			if op.Waiter == nil || !slices.Contains(awaited, op) {
				ops = append(ops, op)
			}
			op = op.node.Next()
		}
		if len(ops) > 4*MaxWaits {
			ops = mostRelevant(ops)
		}
	}
	look(&e.matcher.fromAnyPeer)
	for p := range e.peers.all() {
		look(&p.sender.active)
		look(&p.sender.queue)
		look(&p.waiting)
	}
	for _, op := range mostRelevant(ops) {
		waits = append(waits, op.describe(now))
	}
	return waits, pending
}

func mostRelevant(ops []*Op) []*Op {
	slices.SortStableFunc(ops, func(a, b *Op) int {
		switch {
		case a.blocks() == b.blocks():
			return cmp.Compare(a.began, b.began)
		case a.blocks():
			return -1
		}
		return 1
	})
	return ops[:min(len(ops), MaxWaits)]
}

// blocks reports whether a goroutine waits for the operation, or for its task.
func (op *Op) blocks() bool {
	if task, isPart := op.Waiter.(Task); isPart {
		_, _, op = task.Describe()
	}
	return op.Waiter != nil
}

var kindNames = map[kind]string{
	kindSend: "send", kindCopy: "send", kindPut: "put", kindGet: "get", kindFetchAdd: "fetch-add", kindSwap: "swap",
	kindAtomic: "atomic", kindRecv: "receive", kindRecvLoan: "receive", kindProbe: "probe", kindClaim: "claim",
	kindFlush: "flush", kindFinalFlush: "close", kindFlushMatched: "close", kindPing: "connect",
}

func (op *Op) describe(now time.Duration) Wait {
	w := Wait{Op: kindNames[op.kind], For: op.waitsFor(), Blocked: op.blocks(), Peer: -1, Bytes: len(op.buf), Age: now - op.began}
	if op.peer != nil {
		w.Peer = op.peer.number
		w.PeerAddr = op.peer.addr
	}
	switch {
	case op.stage == posted:
		w.Tag = new(op.want.Tag)
		w.Ignore = op.want.pattern().Ignore
		w.Space = op.want.Space
	case op.confirming():
		w.Op = kindNames[kindSend]
		fallthrough
	case op.kind == kindSend || op.kind == kindCopy || op.kind.isReceive():
		w.Tag = new(op.status.Tag)
		w.Space = op.status.Space
	}
	switch task, isPart := op.Waiter.(Task); {
	case w.Space <= MaxSpace:
		return w
	case w.Space == ClosingSpace:
		w.Op = "closing barrier"
	case isPart:
		w.Op, w.Call, _ = task.Describe()
	default:
		w.Op = "failed collective"
	}
	w.Space = 0
	w.Tag = nil
	return w
}

func (op *Op) waitsFor() string {
	switch p := op.peer; {
	case op.stage == posted && op.orphan:
		return "a message to drop"
	case op.stage == posted:
		return "a message"
	case p != nil && !p.introduced:
		return "a connection"
	case op.stage == queued && p != nil && p.sender.fences.holds(op.kind, p.engine.limits.Order):
		return "earlier accesses"
	case op.stage == queued:
		return "credit or room"
	case op.stage == answered:
		return "earlier sends"
	case op.stage == announced && op.kind == kindSend, op.stage == announced && op.kind == kindCopy, op.stage == revoked:
		return "the peer's receive"
	case op.stage == announced || op.stage == sentUnpaid:
		return "an answer"
	}
	return "the transfer"
}
