package xnet

import (
	"net"
	"sync/atomic"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/socket"
)

// A Listener is a [net.Listener] on xnic. Up to 1,024 connections of each peer may wait to be accepted, and that
// peer's further dials wait. Beyond 4,096 in all, connections are refused.
type Listener struct {
	parts   []listenerPart // one for each core
	changed signal
	turn    atomic.Uint32 // the part that Accept asks first
	closed  atomic.Bool
}

type listenerPart struct {
	*endpoint
	sockets *socket.Listener
}

// A signal wakes a goroutine that does not poll the endpoint. One that is blocked in Accept
// should not, or it would take the polling from those that wait in Read.
type signal chan struct{}

// Wake implements msg.Waiter.
func (s signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// listen takes over a reference to each endpoint.
func listen(endpoints []*endpoint) (*Listener, error) {
	l := &Listener{changed: make(signal, 1)}
	for i, e := range endpoints {
		e.driver.Lock()
		sockets, err := e.driver.Stack().Sockets.Listen(l.changed)
		e.driver.Unlock()
		if err != nil {
			l.close()
			for _, unused := range endpoints[i:] {
				unused.release()
			}
			return nil, err
		}
		l.parts = append(l.parts, listenerPart{endpoint: e, sockets: sockets})
	}
	return l, nil
}

// Addr returns the endpoints' address, as a [*net.TCPAddr].
func (l *Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.parts[0].addr) }

// Endpoints returns the endpoints that listen, for their Info and Stats. There is one for each core.
func (l *Listener) Endpoints() (endpoints []*xnic.Endpoint) {
	for _, part := range l.parts {
		endpoints = append(endpoints, part.Endpoint)
	}
	return endpoints
}

// Endpoint returns the first of them.
func (l *Listener) Endpoint() *xnic.Endpoint { return l.parts[0].Endpoint }

// Accept implements [net.Listener]. Its connections are of type [*Conn].
func (l *Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.take()
		if conn == nil && err == nil {
			<-l.changed
			continue
		}
		l.changed.Wake() // Another goroutine may be waiting too.
		if err != nil {
			return nil, l.opError("accept", err)
		}
		return conn, nil
	}
}

// take returns an error only once all the parts have ended.
func (l *Listener) take() (conn *Conn, err error) {
	first := l.turn.Add(1)
	live := false
	for i := range uint32(len(l.parts)) {
		conn, err = l.parts[(first+i)%uint32(len(l.parts))].take()
		if conn != nil {
			return conn, nil
		}
		live = live || err == nil
	}
	if live {
		return nil, nil
	}
	return nil, err
}

func (p listenerPart) take() (*Conn, error) {
	e := p.endpoint
	e.driver.Lock()
	defer e.driver.Unlock()
	s, err := p.sockets.Accept()
	if s == nil {
		return nil, err
	}
	e.driver.Push()
	e.users.Add(1)
	return newConn(e, s), nil
}

// Close refuses the connections that have not been accepted, and all later ones. Those that have been go on.
// The UDP port is free once they are closed too, but the same [Network] can listen on it again at once.
//
// On a shared address, later connections go to the address's other listeners.
func (l *Listener) Close() error {
	wasClosed := l.closed.Swap(true)
	if wasClosed {
		return l.opError("close", net.ErrClosed)
	}
	l.close()
	return nil
}

func (l *Listener) close() {
	// A peer that is turned away dials the address again, and must then find none of these.
	for _, part := range l.parts {
		if part.shared && part.owner != nil {
			part.retired.Store(true)
			part.StopAccepting()
		}
	}
	for _, part := range l.parts {
		part.driver.Lock()
		part.sockets.Close(net.ErrClosed)
		part.driver.Push()
		part.driver.Unlock()
	}
	for _, part := range l.parts {
		part.release()
	}
}

func (l *Listener) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: networkName, Addr: l.Addr(), Err: netError(err)}
}
