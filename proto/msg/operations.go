package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/wire"
)

// operations owns the life of each Op: its memory, its name on the wire, and its result.
type operations struct {
	engine    *Engine
	pool      pool.Pool[Op]
	named     slot.Table[Op]
	completed list.List[Op] // the finished ones for NextCompleted
	listeners list.List[Op] // those that wait for completed to hold something
}

func (o *operations) start(k kind, buf []byte) *Op {
	op := o.pool.Get()
	op.opState = opState{kind: k}
	op.buf = buf
	op.status = Status{}
	op.began = o.engine.clock
	return op
}

// startFor starts an operation that concerns one peer, and has no buffer.
func (o *operations) startFor(k kind, peer int) *Op {
	op := o.start(k, nil)
	op.status.Peer = peer
	return op
}

// release recycles an operation. What is not cleared here, finish has cleared.
func (o *operations) release(op *Op) {
	op.Generation++
	op.Waiter = nil
	op.peer = nil
	op.err = nil
	o.pool.Put(op)
}

// name gives an operation a name by which its peer can refer to it.
func (o *operations) name(op *Op) uint64 {
	op.name = o.named.Add(op)
	return uint64(op.name)
}

// finish ends an operation at any stage, lets go of its buffer, and returns it.
func (o *operations) finish(op *Op, err error) *Op {
	e := o.engine
	op.node.Unlink()
	if op.entry != nil {
		e.matcher.unpost(op)
	}
	if op.name != 0 {
		if op.message != nil && op.kind.isReceive() {
			e.stalls.onTaken(op.peer, op) // The message ends with it, even if it was aborted.
		}
		o.unname(op)
	}
	if op.buffer != nil {
		e.loans.settle(op, err)
	}
	if op.kind.inBacklog() {
		e.leaveBacklog(op)
	}
	op.stage = done
	op.err = err
	op.buf = nil
	switch {
	case op.orphan:
		o.finishOrphan(op)
	case op.notify:
		o.complete(op)
	case op.Waiter != nil:
		op.Waiter.Wake()
	}
	return op
}

// unname cuts the ties of an operation that the peer knows of.
func (o *operations) unname(op *Op) {
	o.named.Remove(op.name)
	op.name = 0
	o.engine.stalls.unwatch(op)
	op.turn.Unlink()
	op.stopTransfer()
	op.filled = op.filled[:0]
	if op.message != nil {
		op.peer.receiver.free(op.message)
		op.message = nil
	}
	if op.kind.isAccess() {
		op.peer.sender.onAccessEnded(op)
	}
	if op.region != nil {
		op.region.users--
		op.region = nil
	}
}

func (op *Op) stopTransfer() {
	if op.transfer != 0 && op.peer.channel != nil {
		op.peer.channel.StopTransfer(op.transfer)
	}
	op.transfer = 0
}

// finishOrphan disposes of a result that nobody will collect.
func (o *operations) finishOrphan(op *Op) {
	e := o.engine
	k, p, claim, err := op.kind, op.peer, op.status.Claim, op.err
	owner := op.owner
	op.owner = nil
	e.Return(op.status.Loan)
	o.release(op)
	switch {
	case owner != nil:
		owner.OnAttachmentEnd(err)
	case k == kindCopy && err != nil:
		p.sender.delivery.fail(err)
	case k == kindFinalFlush:
		p.goodbye(wire.ReasonClosed, ErrClosed)
	case claim != 0:
		e.Abandon(e.RecvClaimed(claim, nil))
	}
}

func (o *operations) complete(op *Op) {
	o.completed.PushBack(&op.node, op)
	for o.listeners.Len() > 0 {
		o.finish(o.listeners.Front(), nil)
	}
}

// Release recycles a finished operation.
func (e *Engine) Release(op *Op) { e.ops.release(op) }

// Notify has NextCompleted return the operation's result, with cookie. The caller
// may still Cancel or Abandon it until then.
func (e *Engine) Notify(op *Op, cookie uint64) {
	op.notify = true
	op.cookie = cookie
	if op.Done() {
		e.ops.complete(op)
	}
}

// Listen starts waiting until NextCompleted has something to return.
func (e *Engine) Listen() *Op {
	op := e.ops.startFor(kindListen, AnyPeer)
	switch {
	case e.ops.completed.Len() > 0:
		return e.ops.finish(op, nil)
	case e.closed:
		return e.ops.finish(op, ErrClosed)
	}
	e.ops.listeners.PushBack(&op.node, op)
	return op
}

// NextCompleted returns a finished operation that was given to Notify, for the
// caller to Release, or nil.
func (e *Engine) NextCompleted() (op *Op, cookie uint64) {
	op = e.ops.completed.Front()
	if op == nil {
		return nil, 0
	}
	op.node.Unlink()
	return op, op.cookie
}

// Awaited reports whether a caller waits for op, or for the next of the completions that it is to be among.
func (e *Engine) Awaited(op *Op) bool {
	return op.Waiter != nil || op.notify && e.ops.listeners.Len() > 0
}
