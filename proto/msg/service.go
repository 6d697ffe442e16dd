package msg

import (
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Service is a protocol that shares the peers' channels with messages. Its records need no
// credit, so it must bound by itself what a peer can make it hold.
type Service interface {
	// NewSession is called for a peer's first record of the service, or by Engine.Session.
	NewSession(*Peer) Session
	// OnEnd says that the engine has closed or failed. Each session is told too.
	OnEnd(cause error)
}

// A Session is a service's state for one peer. Its methods may call the Peer.
type Session interface {
	// OnRecord takes a record, which is on loan. If the peer has broken the protocol, it says how.
	OnRecord(*wire.Record) (violation string)
	// OnWritable says that the peer may have room again, after HasRoom or MayAttach reported false.
	OnWritable()
	// Waiting reports whether the peer's death should be noticed soon.
	Waiting() bool
	// OnEnd is the last call. All attachments have ended before it.
	OnEnd(cause error)
}

// peerServices holds a peer's sessions.
type peerServices struct {
	sessions [wire.Services]Session
	wantRoom bool
	turn     int // who writes first when the channel has room: a session, or after those the messages
}

// requestCounts say how many request records each end has given its session. Goodbyes carry them.
type requestCounts struct {
	takenHere, takenThere uint64
	final                 bool // takenThere is known
}

// NeverTook reports whether the peer has said goodbye without handling our nth request record, counted from one.
func (p *Peer) NeverTook(n uint64) bool { return p.requests.final && n > p.requests.takenThere }

// Provide sets the service that gets a kind of records.
func (e *Engine) Provide(id wire.Service, service Service) { e.services[id] = service }

// Session returns a service's session with a peer, and starts connecting if need be.
func (e *Engine) Session(id wire.Service, peer int) (Session, error) {
	p, err := e.reach(peer)
	if err != nil {
		return nil, err
	}
	return p.session(id), nil
}

// MaxMessage returns the size of the largest message that peers may send.
func (e *Engine) MaxMessage() int { return e.limits.Message }

// Err returns nil until the engine has closed or failed.
func (e *Engine) Err() error {
	if e.closed {
		return ErrClosed
	}
	return e.failure
}

func (e *Engine) endServices(cause error) {
	for _, service := range e.services {
		if service != nil {
			service.OnEnd(cause)
		}
	}
}

func (p *Peer) session(id wire.Service) Session {
	s := &p.services.sessions[id]
	if *s == nil {
		*s = p.engine.services[id].NewSession(p)
	}
	return *s
}

func (p *Peer) onServiceRecord(id wire.Service, r *wire.Record) violation {
	e := p.engine
	if e.services[id] == nil {
		return "a record of a service that this endpoint lacks"
	}
	p.target.onAttachmentOffered(r)
	var fault string
	if !e.closed {
		if r.Kind == wire.RecordRequest {
			p.requests.takenHere++
		}
		e.record = *r // A pointer that went to an interface would put the caller's record on the heap.
		fault = p.session(id).OnRecord(&e.record)
		e.record.Payload = nil
	}
	p.target.refuseAttachment()
	return violation(fault)
}

// resumeSessions lets the sessions write, from one of them on.
func (s *peerServices) resumeSessions(first int) {
	if !s.wantRoom {
		return
	}
	s.wantRoom = first > 0 // Those before it have not had their turn.
	for _, session := range s.sessions[first:] {
		if session != nil {
			session.OnWritable()
		}
	}
}

// takeTurn lets some sessions write before the messages do, so that none of them starves.
func (s *peerServices) takeTurn() {
	s.turn = (s.turn + 1) % (wire.Services + 1)
	s.resumeSessions(s.turn)
}

func (s *peerServices) waiting() bool {
	for _, session := range s.sessions {
		if session != nil && session.Waiting() {
			return true
		}
	}
	return false
}

func (s *peerServices) end(cause error) {
	sessions := s.sessions
	*s = peerServices{}
	for _, session := range sessions {
		if session != nil {
			session.OnEnd(cause)
		}
	}
}

// Addr returns the peer's address.
func (p *Peer) Addr() string { return p.addr }

// HasRoom reports whether payload may be written now. If not, OnWritable follows.
func (p *Peer) HasRoom() bool {
	if p.gone != nil || p.engine.closed {
		return false
	}
	room := p.introduced && !p.channel.Full()
	p.services.wantRoom = p.services.wantRoom || !room
	return room
}

// Control writes a record without payload, which needs no room once HasRoom has been true or a
// record has come. With more, it may wait to share a packet.
func (p *Peer) Control(more bool, kind wire.RecordKind, words ...uint64) {
	if p.gone == nil {
		p.controlWhen(urgency(more), kind, words...)
	}
}

// WriteParts writes a record whose payload is a short prefix and the start of data. The rest
// goes in records like next, which fill their packets. It returns the position after the last.
func (p *Peer) WriteParts(first, next *wire.Record, prefix string, data []byte, more bool) channel.Position {
	for r := first; ; r = next {
		room := p.channel.Reserve(min(r.HeadLen()+len(prefix)+min(len(data), minFragment), p.maxRecord))
		n := r.Put(room)
		n += copy(room[n:], prefix)
		taken := linecopy.Copy(room[n:], data)
		wire.SetRecordLen(room, n+taken)
		end := p.channel.Commit(n+taken, urgency(more))
		prefix = ""
		data = data[taken:]
		if len(data) == 0 {
			return end
		}
	}
}

// Confirmed reports whether the peer has handled the records up to a position, or has gone.
func (p *Peer) Confirmed(position channel.Position) bool {
	return p.gone != nil || p.channel.Confirmed() >= position
}
