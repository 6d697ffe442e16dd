package call

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/xnic-net/xnic/internal/container/buffer"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxText bounds the text of a reply whose outcome is not OK.
const maxText = 16 << 10

// NoDeadline is the deadline of a request that has none.
const NoDeadline = time.Duration(math.MaxInt64)

// ErrServing is for a second server.
var ErrServing = errors.New("the endpoint has a server already; give that one the handlers, or open another endpoint")

// Limits bound what a server holds. One peer gets at most three quarters of Calls and of Bytes,
// and less while others hold some, so that there is always room for a newcomer.
type Limits struct {
	Calls   int
	Bytes   int // of requests, and of replies that wait to be sent
	Request int // the size of the largest
}

// An Owner runs a server's handlers. It is called in the middle of the protocol's work, and must not call the server.
type Owner interface {
	// Now returns the time from which time-outs count.
	Now() time.Duration
	// OnReady says that Next has a request.
	OnReady()
	// OnIdle says that a server which is draining holds no more requests.
	OnIdle()
	// OnDeparture says that no more requests will come from a peer.
	OnDeparture(peer int)
	// OnEnd says that the endpoint has closed or failed.
	OnEnd(cause error)
}

// A Server admits requests, and hands them out from the peers in turn.
type Server struct {
	table    *Table
	owner    Owner
	limits   Limits
	ready    list.List[Session] // those with requests that wait for a handler
	pool     pool.Pool[Request]
	bytes    int
	draining bool
}

// Serve starts admitting requests.
func (t *Table) Serve(owner Owner, limits Limits) (*Server, error) {
	if t.server != nil {
		return nil, ErrServing
	}
	if err := t.engine.Err(); err != nil {
		return nil, err
	}
	limits.Request = min(limits.Request, t.engine.MaxMessage())
	t.server = &Server{table: t, owner: owner, limits: limits}
	return t.server, nil
}

// Drain turns further requests away.
func (s *Server) Drain() { s.draining = true }

// Idle reports whether the server holds no request.
func (s *Server) Idle() bool { return s.pool.Out == 0 }

// Ready reports whether a request waits for a handler.
func (s *Server) Ready() bool { return s.ready.Len() > 0 }

// Unconfirmed returns the peers that may not have all their replies yet.
func (s *Server) Unconfirmed() (peers []int) {
	for session := range s.table.sessions.All() {
		if !session.peer.Confirmed(session.position) {
			peers = append(peers, session.peer.Number())
		}
	}
	return peers
}

// Close cancels all requests, and makes way for another server. Those that are running must still be given to Reply.
func (s *Server) Close() {
	s.table.server = nil
	for session := range s.table.sessions.All() {
		for _, r := range session.requests {
			if r.server != s {
				continue
			}
			if r.stage < running {
				session.refuse(r.id, Unavailable, "")
			}
			if r.stage < replying {
				r.interrupt()
			}
		}
	}
}

type stage uint8

const (
	arriving stage = iota
	waiting
	running
	replying
)

// A Canceler ends the context of a handler.
type Canceler interface{ Cancel() }

// A Request is a peer's call, from its arrival until its reply has been sent.
type Request struct {
	Method   []byte
	Deadline time.Duration
	// Canceler is for the owner to set while the handler runs.
	Canceler Canceler

	server   *Server
	session  *Session
	id       uint64
	stage    stage
	canceled bool
	node     list.Node[Request] // in Session.ready
	buffer   *buffer.Buffer
	landing  *msg.Op
	charge   int // in bytes

	reply       body
	replyBuffer *buffer.Buffer
}

// Data returns the request's bytes.
func (r *Request) Data() []byte { return r.buffer.Bytes }

// Scratch returns an empty slice with room for a reply, which lasts until that has been sent. It may
// be called once, by whoever runs the handler, and needs no lock.
func (r *Request) Scratch(room int) []byte {
	r.replyBuffer = buffer.Get(room)
	return r.replyBuffer.Bytes[:0]
}

// Peer returns the caller.
func (r *Request) Peer() *msg.Peer { return r.session.peer }

// refuse answers without running a handler. Each such answer stands for a request, and so needs no room.
func (s *Session) refuse(id uint64, outcome Outcome, text string) {
	if s.err == nil {
		r := wire.Record{Kind: wire.RecordReply, Words: [wire.MaxWords]uint64{0, uint64(len(text)), id, uint64(outcome)}}
		s.position = s.peer.WriteParts(&r, nil, text, nil, false)
	}
}

// admit returns OK if the server takes a request of a size.
func (s *Server) admit(from *Session, size int) (_ Outcome, text string) {
	switch {
	case s == nil || s.draining:
		return Unavailable, ""
	case size > s.limits.Request:
		return RequestTooLarge, strconv.Itoa(s.limits.Request)
	case !credit.MayGrow(len(from.requests), s.limits.Calls-s.pool.Out),
		!credit.MayGrow(from.bytes+size, s.limits.Bytes-s.bytes-size):
		s.table.stats.Overloaded++
		return Overloaded, ""
	}
	return OK, ""
}

func (s *Session) onRequest(id uint64, method []byte, microseconds uint64, a *arrival) (violation string) {
	if s.requests[id] != nil {
		return "a call whose id is in use"
	}
	server := s.table.server
	if outcome, text := server.admit(s, a.size); outcome != OK {
		s.refuse(id, outcome, text)
		_, violation = s.receive(a, nil, nil)
		return violation
	}
	r := server.pool.Get()
	r.server = server
	r.session = s
	r.id = id
	r.Method = append(r.Method, method...)
	r.Deadline = NoDeadline
	if 0 < microseconds && microseconds < uint64(NoDeadline/2/time.Microsecond) {
		r.Deadline = server.owner.Now() + time.Duration(microseconds)*time.Microsecond
	}
	r.buffer = buffer.Get(a.size)
	r.addCharge(a.size)
	s.requests[id] = r
	s.table.stats.Serving++
	r.landing, violation = s.receive(a, r.buffer.Bytes, r)
	return violation
}

func (r *Request) addCharge(bytes int) {
	r.charge += bytes
	r.session.bytes += bytes
	r.server.bytes += bytes
}

// OnAttachmentEnd implements msg.AttachmentOwner, for the request's own bytes.
func (r *Request) OnAttachmentEnd(err error) {
	r.landing = nil
	s := r.session
	switch {
	case r.canceled:
	case err != nil: // Its caller has given up, or has gone.
		r.free()
	default:
		r.stage = waiting
		s.ready.PushBack(&r.node, r)
		s.askForTurn()
	}
}

// askForTurn tells the server that a request of this session waits for a handler.
func (s *Session) askForTurn() {
	server := s.ready.Front().server
	if !s.turn.Linked() {
		server.ready.PushBack(&s.turn, s)
	}
	server.owner.OnReady()
}

// mustSendFirst reports whether a session's requests have to wait until one of its replies has been sent.
// A reply's size is not known at admission, so short requests could otherwise pile up long replies without bound.
func (s *Server) mustSendFirst(session *Session) bool {
	return session.unsent > 0 && !credit.MayGrow(session.bytes, s.limits.Bytes-s.bytes)
}

// Next returns a request whose handler is to run now, or nil. Reply must follow.
func (s *Server) Next(now time.Duration) *Request {
	for session := s.ready.Front(); session != nil; session = s.ready.Front() {
		if s.mustSendFirst(session) {
			session.turn.Unlink()
			continue
		}
		r := session.ready.Front()
		r.leaveQueue()
		if session.ready.Len() > 0 && s.ready.Len() > 1 {
			s.ready.PushBack(&session.turn, session)
		}
		if now < r.Deadline {
			r.stage = running
			s.table.stats.Served++
			return r
		}
		s.table.stats.Expired++
		session.refuse(r.id, Expired, "")
		r.free()
	}
	return nil
}

func (r *Request) leaveQueue() {
	r.node.Unlink()
	if r.session.ready.Len() == 0 {
		r.session.turn.Unlink()
	}
}

// Reply answers a request, which the caller must then forget. data may lie in Data or in
// Scratch, or else must stay as it is. With more, the reply may wait to share a packet.
func (r *Request) Reply(outcome Outcome, data []byte, more bool) {
	r.stage = replying
	r.session.unsent++
	r.Canceler = nil
	if r.canceled {
		r.free()
		return
	}
	if outcome != OK {
		data = data[:min(len(data), maxText)]
	}
	r.addCharge(len(data))
	b := &r.reply
	b.kind = wire.RecordReply
	b.call = r.id
	b.extra = uint64(outcome)
	b.data = data
	b.owner = r
	r.session.send(b, more)
}

func (r *Request) onBodySent() { r.free() }

func (s *Session) onCancel(id uint64) {
	if r := s.requests[id]; r != nil {
		if r.stage < running {
			s.table.stats.Expired++
		}
		r.cancel()
	}
}

// cancel drops a request whose caller waits no more. If its handler is running, that is only told.
func (r *Request) cancel() {
	r.canceled = true
	r.interrupt()
}

func (r *Request) interrupt() {
	if r.stage == running {
		r.Canceler.Cancel()
		return
	}
	r.canceled = true
	r.session.stopReceiving(r, r.landing)
	r.session.stop(&r.reply)
	r.leaveQueue()
	r.free()
}

func (r *Request) free() {
	server, session := r.server, r.session
	if r.stage == replying {
		session.unsent--
		if session.ready.Len() > 0 && !session.turn.Linked() {
			session.askForTurn()
		}
	}
	delete(session.requests, r.id)
	server.table.stats.Serving--
	r.addCharge(-r.charge)
	r.buffer.Release()
	r.replyBuffer.Release()
	*r = Request{Method: r.Method[:0]}
	server.pool.Put(r)
	if server.draining && server.Idle() {
		server.owner.OnIdle()
	}
}
