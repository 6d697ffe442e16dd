// Package socket multiplexes byte streams on the channels of the message layer, each with its own flow control.
// It has no goroutines and no clock, and nothing here is safe for concurrent use.
//
// A call that cannot finish takes a msg.Waiter, which is woken when it may. Package xnet does the waiting.
package socket

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// peerBacklog sockets of one peer may wait to be accepted, and its further dials wait for that.
	// Beyond totalBacklog for all peers, a socket is refused.
	peerBacklog  = 1024
	totalBacklog = 4096
)

// The errors match those of the system, which programs written for TCP look for.
var (
	ErrRefused    = fmt.Errorf("%w: the peer does not listen; check the address, and start it first", syscall.ECONNREFUSED)
	errQueueFull  = fmt.Errorf("%w: the peer has stopped listening, or accepts too slowly", syscall.ECONNREFUSED)
	errAborted    = fmt.Errorf("%w: it gave up bytes that it had written", syscall.ECONNRESET)
	errPeerClosed = fmt.Errorf("%w: the peer has closed the connection", syscall.EPIPE)
	errWriteShut  = fmt.Errorf("%w: the connection is closed for writing", syscall.EPIPE)
	// ErrListening is for a second listener.
	ErrListening = fmt.Errorf("%w: the endpoint has a listener", syscall.EADDRINUSE)
)

// A Table holds the sockets of one endpoint.
type Table struct {
	engine   *msg.Engine
	sessions list.List[session]
	listener *Listener // nil if there is none
	chunks   pool.Pool[chunk]
	stats    Stats
}

// Stats describes an endpoint's sockets.
type Stats struct {
	Dialed   uint64 `json:"dialed"`
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"` // by us
	// Knocks counts the round trips that dials have waited for.
	Knocks        uint64 `json:"knocks"`
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`

	// The rest are present amounts.
	Open          int `json:"open"`
	BufferedBytes int `json:"buffered_bytes"` // received, or being received, and not yet read
}

// Init makes a zero Table the engine's service for sockets.
func (t *Table) Init(engine *msg.Engine) {
	t.engine = engine
	engine.Provide(wire.Sockets, t)
}

// Stats returns the counters.
func (t *Table) Stats() Stats { return t.stats }

// NewSession implements msg.Service.
func (t *Table) NewSession(peer *msg.Peer) msg.Session {
	s := &session{table: t, peer: peer, sockets: map[uint64]*Socket{}}
	t.sessions.PushBack(&s.node, s)
	return s
}

// OnEnd implements msg.Service.
func (t *Table) OnEnd(cause error) {
	if t.listener != nil {
		t.listener.Close(cause)
	}
}

// A Listener holds the sockets that peers have opened, until they are accepted.
type Listener struct {
	table  *Table
	queue  list.List[Socket]
	waiter msg.Waiter
	err    error
}

// Listen starts accepting sockets. waiter is woken whenever Accept has something new to return.
func (t *Table) Listen(waiter msg.Waiter) (*Listener, error) {
	if t.listener != nil {
		return nil, ErrListening
	}
	if err := t.engine.Err(); err != nil {
		return nil, err
	}
	t.listener = &Listener{table: t, waiter: waiter}
	return t.listener, nil
}

// Accept returns the oldest socket, or neither a socket nor an error.
func (l *Listener) Accept() (*Socket, error) {
	s := l.queue.Front()
	if s == nil {
		return nil, l.err
	}
	s.queued.Unlink()
	s.session.onDequeued()
	l.table.stats.Accepted++
	return s, nil
}

// Close refuses the sockets that wait and all later ones. Accept then returns cause.
func (l *Listener) Close(cause error) {
	if l.err != nil {
		return
	}
	l.err = cause
	l.table.listener = nil
	for s := range l.table.sessions.All() {
		s.onListenerClosed()
	}
	for s := l.queue.Front(); s != nil; s = l.queue.Front() {
		s.queued.Unlink()
		s.session.onDequeued()
		s.end(shutRefused)
	}
	l.waiter.Wake()
}

// A Dial is an attempt to open a socket.
type Dial struct {
	// Waiter is woken when the dial has a result.
	Waiter msg.Waiter

	socket *Socket
	err    error
	node   list.Node[Dial]
}

// Dial starts opening a socket to a peer. If the peer is known to listen, that takes no time.
func (t *Table) Dial(peer int) *Dial {
	d := new(Dial)
	found, err := t.engine.Session(wire.Sockets, peer)
	if err != nil {
		d.err = err
		return d
	}
	s := found.(*session)
	s.dials.PushBack(&d.node, d)
	s.serveDials()
	return d
}

// Done reports whether the dial has a result.
func (d *Dial) Done() bool { return !d.node.Linked() }

// End returns the result. If there is none yet, it gives the dial up and returns two nils.
func (d *Dial) End() (*Socket, error) {
	d.node.Unlink()
	return d.socket, d.err
}

func (d *Dial) finish(socket *Socket, err error) {
	d.node.Unlink()
	d.socket = socket
	d.err = err
	if d.Waiter != nil {
		d.Waiter.Wake()
	}
}

// resetBy returns the error of a socket whose channel has ended.
func resetBy(cause error) error {
	if errors.Is(cause, msg.ErrClosed) {
		return cause
	}
	return fmt.Errorf("%w: %w", syscall.ECONNRESET, cause)
}
