package coll

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// keptScratch is the most memory that a finished run keeps for the next.
const keptScratch = 64 << 20

// A run is a collective under way at one rank.
type run struct {
	executor  *Executor
	group     *Group
	result    *msg.Op
	plan      plan.Plan
	next      int    // the step to take
	number    uint64 // among the calls of its group
	tag       uint64
	noticed   blame // from a notice, if not zero
	signature signature
	buffers   [plan.Buffers][]byte
	scratch   []byte
	combiner  Combiner

	// The present round's messages. Those that have been collected are left nil, and
	// none before the first unfinished one is looked at again.
	messages   []message
	unfinished int
	node       list.Node[run] // in Executor.ready
	place      list.Node[run] // in Executor.running
}

type message struct {
	op   *msg.Op
	step *plan.Step
}

// Wake implements msg.Waiter. The message layer is in mid-call, so the run goes on later.
func (r *run) Wake() {
	if !r.node.Linked() {
		r.executor.ready.PushBack(&r.node, r)
	}
}

// Describe implements msg.Task.
func (r *run) Describe() (name string, number uint64, whole *msg.Op) {
	return r.signature.operation().String(), r.number, r.result
}

func (r *run) bytes(s plan.Span) []byte { return r.buffers[s.Buffer][s.Offset:][:s.Len:s.Len] }

func (r *run) advance() {
	if r.noticed != 0 {
		r.fail(r.noticed.error(), r.noticed)
		return
	}
	for ; r.next < len(r.plan.Steps); r.next++ {
		switch step := &r.plan.Steps[r.next]; step.Action {
		case plan.Send:
			r.send(step)
		case plan.Recv:
			r.track(r.executor.Messages.Recv(r.match(step), r.bytes(step.To)), step)
		case plan.Copy:
			copy(r.bytes(step.To), r.bytes(step.A))
		case plan.Combine:
			if err := r.combine(step); err != nil {
				r.fail(err, blameOn(r.group.Rank, causeGaveUp))
				return
			}
		default:
			if !r.await() {
				return
			}
		}
	}
	r.end(nil)
}

func (r *run) envelope(step *plan.Step, data uint32) msg.Envelope {
	return msg.Envelope{Peer: r.group.Peers[step.Peer], Tag: r.tag, Space: r.group.Space, Data: uint64(data)}
}

func (r *run) match(step *plan.Step) msg.Match {
	return msg.Match{Peer: r.group.Peers[step.Peer], Tag: r.tag, Space: r.group.Space}
}

func (r *run) send(step *plan.Step) {
	messages, to, data := r.executor.Messages, r.envelope(step, uint32(r.signature)), r.bytes(step.A)
	if !messages.SendNow(to, data) {
		r.track(messages.Send(to, data), step)
	}
}

func (r *run) track(op *msg.Op, step *plan.Step) {
	op.Waiter = r
	r.messages = append(r.messages, message{op, step})
}

// combine runs the caller's function on whichever goroutine drives, which its panic must not end.
func (r *run) combine(step *plan.Step) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: the function of a reduction panicked: %v", msg.ErrInvalid, cause)
		}
	}()
	r.combiner.Combine(r.bytes(step.To), r.bytes(step.A), r.bytes(step.B))
	return nil
}

// await collects the messages that have finished, and reports whether the round is over.
func (r *run) await() bool {
	for i := r.unfinished; i < len(r.messages); i++ {
		for m := &r.messages[i]; m.op != nil && m.op.Done(); {
			if who, err := r.collect(m); err != nil {
				r.fail(err, who)
				return false
			}
		}
		if i == r.unfinished && r.messages[i].op == nil {
			r.unfinished++
		}
	}
	if r.unfinished < len(r.messages) {
		return false
	}
	r.messages = r.messages[:0]
	r.unfinished = 0
	r.executor.Stats.Rounds++
	return true
}

func (r *run) collect(m *message) (who blame, err error) {
	status, err := m.op.Result()
	if m.step.Action == plan.Recv && errors.Is(err, msg.ErrAborted) {
		// The sender has failed in mid-message, and its next says whose fault that is.
		r.executor.Messages.Release(m.op)
		m.op = r.executor.Messages.Recv(r.match(m.step), nil)
		m.op.Waiter = r
		return 0, nil
	}
	if m.step.Action == plan.Recv && (err == nil || errors.Is(err, msg.ErrTruncated)) {
		who, err = r.check(m.step, status)
	} else if err != nil {
		return blameFor(err, r.group.Rank, m.step.Peer), err
	}
	r.executor.Messages.Release(m.op)
	m.op = nil
	return who, err
}

// Cancel implements msg.Task.
func (r *run) Cancel() { r.fail(msg.ErrCanceled, blameOn(r.group.Rank, causeGaveUp)) }

// fail ends the run, and sees to it that no rank waits for it: each message that it
// would have sent carries the blame instead, and each that it would have received is
// dropped. The ranks that get the blame do the same.
func (r *run) fail(cause error, who blame) {
	g, messages := r.group, r.executor.Messages
	if g.failure == nil {
		g.failure = cause
		g.blame = who
		defer r.executor.notify(g, r.tag)
	}
	for _, m := range r.messages {
		if m.op == nil {
			continue
		}
		_, err := m.op.Result()
		unsent := m.step.Action == plan.Send && (!m.op.Done() || err != nil)
		messages.Abandon(m.op)
		if unsent {
			r.pass(m.step, who)
		}
	}
	rest := r.plan.Steps[r.next:]
	// No rank gets beyond a check that finds a fault or that we never began. They may
	// get beyond one that we merely leave.
	if r.next < r.plan.Agreed && (r.next == 0 || who.cause() == causeMismatch) {
		rest = r.plan.Steps[r.next:r.plan.Agreed]
	}
	for i := range rest {
		if step := &rest[i]; step.Action == plan.Send {
			r.pass(step, who)
		} else if step.Action == plan.Recv {
			messages.Abandon(messages.Recv(r.match(step), nil))
		}
	}
	r.executor.Stats.Failed++
	r.end(cause)
}

func (r *run) pass(step *plan.Step, who blame) { r.executor.tell(r.envelope(step, uint32(who))) }

func (r *run) end(err error) {
	x, result := r.executor, r.result
	if cap(r.scratch) > keptScratch {
		r.scratch = nil
	}
	r.node.Unlink()
	r.place.Unlink()
	r.messages = r.messages[:0]
	r.unfinished = 0
	r.group = nil
	r.result = nil
	r.combiner = nil
	r.buffers = [plan.Buffers][]byte{}
	x.runs.Put(r)
	x.Messages.End(result, err)
}
