package xnet

import (
	"net"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/socket"
)

// A Listener is a [net.Listener] on xnic. Up to 1,024 connections of each peer may wait to be accepted, and that
// peer's further dials wait. Beyond 4,096 in all, connections are refused.
type Listener struct {
	endpoint *endpoint
	changed  signal

	// The driver's lock guards these.
	sockets *socket.Listener
	closed  bool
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

// listen takes over a reference to the endpoint, unless it fails.
func listen(e *endpoint) (*Listener, error) {
	l := &Listener{endpoint: e, changed: make(signal, 1)}
	e.driver.Lock()
	defer e.driver.Unlock()
	var err error
	l.sockets, err = e.driver.Stack().Sockets.Listen(l.changed)
	return l, err
}

// Addr returns the endpoint's address, as a [*net.TCPAddr].
func (l *Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.endpoint.addr) }

// Endpoint returns the endpoint that listens, for its Info and Stats.
func (l *Listener) Endpoint() *xnic.Endpoint { return l.endpoint.Endpoint }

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

func (l *Listener) take() (*Conn, error) {
	e := l.endpoint
	e.driver.Lock()
	defer e.driver.Unlock()
	s, err := l.sockets.Accept()
	if s == nil {
		return nil, err
	}
	e.driver.Push()
	e.users.Add(1)
	return newConn(e, s), nil
}

// Close refuses the connections that have not been accepted, and all later ones. Those that have been go on.
// The UDP port is free once they are closed too, but the same [Network] can listen on it again at once.
func (l *Listener) Close() error {
	first := l.close()
	if !first {
		return l.opError("close", net.ErrClosed)
	}
	l.endpoint.release()
	return nil
}

func (l *Listener) close() (first bool) {
	d := l.endpoint.driver
	d.Lock()
	defer d.Unlock()
	if l.closed {
		return false
	}
	l.closed = true
	l.sockets.Close(net.ErrClosed)
	d.Push()
	return true
}

func (l *Listener) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: networkName, Addr: l.Addr(), Err: netError(err)}
}
