package socket

import (
	"math"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// A session holds the sockets to one peer.
//
// Each side numbers the sockets that it opens from zero. A socket's id is twice its number, plus one
// on the side that opened it. A record carries its sender's id.
type session struct {
	table   *Table
	peer    *msg.Peer
	node    list.Node[session]
	sockets map[uint64]*Socket
	writers list.List[Socket] // those that wait for room in the channel, in the order of their turns

	// Of the sockets that we open.
	dials   list.List[Dial]
	opened  uint64
	limit   uint64 // on opened, as the peer has set it; zero unless it is known to listen
	knocked bool   // and there has been no answer

	// Of those that the peer opens.
	connected   uint64
	dequeued    uint64 // those that no longer wait to be accepted
	offered     uint64 // the limit that we have set
	owesBacklog bool   // a knock waits for an Accept
}

// serveDials opens sockets as far as the peer allows, and asks it for more.
func (s *session) serveDials() {
	for d := s.dials.Front(); d != nil && s.opened < s.limit; d = s.dials.Front() {
		socket := s.add(s.opened<<1 | 1)
		s.opened++
		s.table.stats.Dialed++
		s.peer.Control(false, wire.RecordConnect, socket.id)
		d.finish(socket, nil)
	}
	if s.dials.Len() > 0 && !s.knocked && s.peer.HasRoom() {
		s.knocked = true
		s.table.stats.Knocks++
		s.peer.Control(false, wire.RecordKnock)
	}
}

func (s *session) add(id uint64) *Socket {
	socket := &Socket{session: s, id: id}
	socket.in.init(socket)
	socket.out.init(socket)
	s.sockets[id] = socket
	s.table.stats.Open++
	return socket
}

func (s *session) remove(socket *Socket) {
	if s.sockets[socket.id] == socket {
		delete(s.sockets, socket.id)
		s.table.stats.Open--
	}
}

func (s *session) failDials(err error) {
	for d := s.dials.Front(); d != nil; d = s.dials.Front() {
		d.finish(nil, err)
	}
}

func (s *session) onBacklog(limit uint64) {
	s.limit = limit
	s.knocked = false
	if limit == 0 {
		s.failDials(ErrRefused)
	}
	s.serveDials()
}

func (s *session) onKnock() {
	if s.table.listener == nil {
		s.table.stats.Refused++
		s.offer(0)
		return
	}
	s.owesBacklog = true
	s.offerMore()
}

// offerMore raises the peer's limit if it waits for that, or soon would.
func (s *session) offerMore() {
	limit := s.dequeued + peerBacklog
	wanted := s.owesBacklog || s.offered != 0 && limit-s.offered >= peerBacklog/2
	if wanted && limit > s.connected && s.table.listener != nil {
		s.offer(limit)
	}
}

func (s *session) offer(limit uint64) {
	s.offered = limit
	s.owesBacklog = false
	s.peer.Control(false, wire.RecordBacklog, limit)
}

func (s *session) onDequeued() {
	s.dequeued++
	s.offerMore()
}

func (s *session) onListenerClosed() {
	if s.offered != 0 || s.owesBacklog {
		s.offer(0)
	}
}

func (s *session) onConnect(id uint64) (violation string) {
	if id != s.connected<<1 {
		return "a socket out of sequence"
	}
	s.connected++
	l := s.table.listener
	if l == nil || l.queue.Len() >= totalBacklog || s.connected-s.dequeued > peerBacklog {
		s.table.stats.Refused++
		s.peer.Control(false, wire.RecordShut, id, shutRefused)
		s.onDequeued()
		return ""
	}
	socket := s.add(id)
	l.queue.PushBack(&socket.queued, socket)
	l.waiter.Wake()
	return ""
}

// OnRecord implements msg.Session. A record for an unknown socket has crossed our shut record.
func (s *session) OnRecord(r *wire.Record) (violation string) {
	w := &r.Words
	id := w[0] ^ 1
	switch r.Kind {
	case wire.RecordKnock:
		s.onKnock()
		return ""
	case wire.RecordBacklog:
		s.onBacklog(w[0])
		return ""
	case wire.RecordConnect:
		return s.onConnect(id)
	case wire.RecordChunk:
		id = w[2] ^ 1
	}
	socket := s.sockets[id]
	if socket == nil {
		return ""
	}
	switch r.Kind {
	case wire.RecordData:
		return socket.in.onData(r.Payload)
	case wire.RecordChunk:
		return socket.in.onChunk(int(min(w[1], math.MaxInt32)))
	case wire.RecordWindow:
		socket.out.onWindow(w[1])
	case wire.RecordBlocked:
		socket.in.onBlocked()
	case wire.RecordShut:
		socket.onShut(w[1])
	}
	return ""
}

// OnWritable implements msg.Session.
func (s *session) OnWritable() {
	s.serveDials()
	for tries := s.writers.Len(); tries > 0 && s.writers.Len() > 0; tries-- {
		wrote := s.writers.Front().out.writeTurn(false)
		if wrote {
			tries = s.writers.Len() + 1
		}
	}
}

// Waiting implements msg.Session. A peer that we would dial without asking must be known to live.
func (s *session) Waiting() bool { return len(s.sockets) > 0 || s.dials.Len() > 0 || s.limit > 0 }

// OnEnd implements msg.Session.
func (s *session) OnEnd(cause error) {
	s.node.Unlink()
	s.offered = 0
	s.owesBacklog = false
	s.failDials(cause)
	reset := resetBy(cause)
	for _, socket := range s.sockets {
		socket.fail(reset)
	}
}
