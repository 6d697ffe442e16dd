package call

import (
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// A request's fourth word has the length of its name, and above that its time-out in microseconds or zero.
const timeoutShift = 8

// A Call is a request of ours that waits for its reply.
type Call struct {
	// Waiter is woken when the call is done.
	Waiter msg.Waiter

	session *Session
	node    list.Node[Call]
	id      slot.ID // zero once it is done
	request body

	maxReply int
	reply    []byte
	start    int // where the reply begins in it
	replying bool
	landing  *msg.Op
	result   Result
}

// A Result is how a call has ended.
type Result struct {
	Outcome Outcome
	// Reply is the caller's slice with the reply appended. Unless the outcome is OK, that part is a text.
	Reply []byte
	Size  int   // of the reply, even if it was too large
	Cause error // of NotSent and Lost
}

// Arguments describe a call. Its slices are the call's until End.
type Arguments struct {
	Method         string // of at most MaxName bytes
	Request, Reply []byte
	MaxReply       int
	Timeout        time.Duration // zero for none
	More           bool          // the request may wait to share a packet
}

// Start starts a call on a session that has not ended.
func (s *Session) Start(a *Arguments) *Call {
	t := s.table
	t.stats.Made++
	c := t.callPool.Get()
	c.session = s
	c.id = t.calls.Add(c)
	c.reply = a.Reply
	c.start = len(a.Reply)
	c.maxReply = a.MaxReply
	s.calls.PushBack(&c.node, c)
	b := &c.request
	b.kind = wire.RecordRequest
	b.call = uint64(c.id)
	// Rounding up keeps the handler's deadline from coming before the caller's.
	microseconds := (uint64(a.Timeout) + uint64(time.Microsecond) - 1) / uint64(time.Microsecond)
	b.extra = microseconds<<timeoutShift | uint64(len(a.Method))
	b.name = a.Method
	b.data = a.Request
	b.owner = c
	s.send(b, a.More)
	return c
}

func (c *Call) onBodySent() {}

// Done reports whether the call has a result.
func (c *Call) Done() bool { return c.id == 0 }

// End recycles the call, and returns its result. If it had none, the call is canceled for a cause.
func (c *Call) End(cause error, result *Result) {
	s := c.session
	if !c.Done() {
		id, tell := c.request.call, c.request.written
		c.abandon(cause)
		if tell {
			s.peer.Control(false, wire.RecordCancel, id)
		}
	}
	*result = c.result
	result.Reply = c.reply
	*c = Call{}
	s.table.callPool.Put(c)
}

func (c *Call) abandon(cause error) {
	c.result.Outcome = NotSent
	if c.request.written && !c.session.peer.NeverTook(c.request.number) {
		c.result.Outcome = Lost
	}
	c.result.Cause = cause
	c.reply = c.reply[:c.start]
	c.finish()
}

func (c *Call) finish() {
	s := c.session
	s.table.calls.Remove(c.id)
	c.id = 0
	c.node.Unlink()
	s.stop(&c.request)
	s.stopReceiving(c, c.landing)
	if c.Waiter != nil {
		c.Waiter.Wake()
	}
}

func (s *Session) onReply(id, outcome uint64, a *arrival) (violation string) {
	c := s.table.calls.Get(slot.ID(id))
	switch {
	case outcome > uint64(Expired):
		return "a reply with an unknown outcome"
	case c == nil || c.session != s:
		s.table.stats.LateReplies++
		_, violation = s.receive(a, nil, nil)
		return violation
	case c.replying || !c.request.written:
		return "a reply that was not asked for"
	}
	c.replying = true
	c.result.Outcome = Outcome(outcome)
	c.result.Size = a.size
	if a.size > max(c.maxReply, maxText) || a.size > c.maxReply && c.result.Outcome == OK {
		c.result.Outcome = ReplyTooLarge
		c.finish()
		_, violation = s.receive(a, nil, nil)
		return violation
	}
	s.stop(&c.request) // The caller may have given one buffer for both.
	c.reply = slices.Grow(c.reply, a.size)[:c.start+a.size]
	c.landing, violation = s.receive(a, c.reply[c.start:], c)
	return violation
}

// OnAttachmentEnd implements msg.AttachmentOwner, for the reply.
func (c *Call) OnAttachmentEnd(err error) {
	c.landing = nil
	switch {
	case c.Done():
	case err != nil:
		c.abandon(err)
	default:
		c.finish()
	}
}
