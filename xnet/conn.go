package xnet

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/socket"
)

// closeLimit is how long Close waits for a peer that does not answer.
const closeLimit = 5 * time.Second

// A Conn is a [net.Conn] on xnic. Its addresses are of type [*net.TCPAddr], which libraries expect.
type Conn struct {
	endpoint      *endpoint
	driver        *progress.Driver
	local, remote net.Addr
	key           xnic.KeyID

	// These give each Read and each Write its turn as a whole. They come before the driver's lock.
	reading, writing sync.Mutex

	// The driver's lock guards the rest.
	socket                      *socket.Socket
	readDeadline, writeDeadline time.Duration
	closed                      bool
}

// newConn takes over a reference to the endpoint. The driver's lock is held.
func newConn(e *endpoint, s *socket.Socket) *Conn {
	remote, _ := netip.ParseAddrPort(s.Peer().Addr()) // The engine has formatted it.
	return &Conn{
		endpoint: e, driver: e.driver, local: net.TCPAddrFromAddrPort(e.addr), remote: net.TCPAddrFromAddrPort(remote),
		key: xnic.KeyID(s.Peer().Key), socket: s, readDeadline: progress.Never, writeDeadline: progress.Never,
	}
}

// LocalAddr returns the address of the endpoint, which all its connections share.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the address that the peer's endpoint had when the connection was made.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// KeyID returns the id of the key with which the connection was made.
func (c *Conn) KeyID() xnic.KeyID { return c.key }

// Endpoint returns the endpoint that carries the connection, for its Info and Stats.
func (c *Conn) Endpoint() *xnic.Endpoint { return c.endpoint.Endpoint }

func (c *Conn) opError(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // Callers compare io.EOF with ==.
		return err
	}
	return &net.OpError{Op: op, Net: networkName, Source: c.local, Addr: c.remote, Err: netError(err)}
}

// check returns why an operation with a deadline cannot start or go on.
func (c *Conn) check(deadline time.Duration) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case deadline != progress.Never && c.driver.Now() >= deadline:
		return os.ErrDeadlineExceeded
	}
	return nil
}

// Read implements [net.Conn]. Bytes that have arrived can still be read after the peer has gone.
func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.driver.Lock()
	defer c.driver.Unlock()
	n, err := c.read(p)
	if n > 0 {
		c.driver.Push() // The peer may be owed a wider window.
	}
	return n, c.opError("read", err)
}

func (c *Conn) read(p []byte) (int, error) {
	for {
		if err := c.check(c.readDeadline); err != nil || len(p) == 0 {
			return 0, err
		}
		n, err := c.socket.Read(p)
		if n > 0 || err != nil {
			return n, err
		}
		w := c.driver.NewWaiter(context.Background(), c.readDeadline)
		c.socket.AwaitRead(p, w)
		c.driver.Block(w)
		n = c.socket.EndRead()
		if n > 0 {
			return n, nil
		}
	}
}

// Write implements [net.Conn]. The bytes that it counts are delivered as long as both ends live, even if it
// also returns an error, and no others are. So a Write that has timed out can go on from there.
func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.driver.Lock()
	defer c.driver.Unlock()
	n, err := c.write(p)
	return n, c.opError("write", err)
}

func (c *Conn) write(p []byte) (n int, err error) {
	for {
		if err := c.check(c.writeDeadline); err != nil {
			return n, err
		}
		peer := c.socket.Peer().Number()
		held := c.driver.MoreFollows(peer)
		if c.socket.StartWrite(p[n:], held) {
			c.driver.SentInStream(peer, held)
		} else {
			w := c.driver.NewWaiter(context.Background(), c.writeDeadline)
			c.socket.AwaitWrite(w)
			c.driver.Block(w)
		}
		written, err := c.socket.EndWrite()
		n += written
		if n == len(p) && written > 0 {
			return n, nil
		}
		if n == len(p) || err != nil {
			return n, err
		}
	}
}

// CloseWrite ends the writing, so that the peer reads io.EOF after the last byte. Reading goes on.
func (c *Conn) CloseWrite() error {
	c.driver.Lock()
	defer c.driver.Unlock()
	err := c.socket.CloseWrite()
	c.driver.Push()
	return c.opError("close", err)
}

// Close ends the connection, and returns once the peer's endpoint has all that was written. So the
// process may then exit. It does not wait for the peer's program to read.
//
// If the peer is lost meanwhile, or does not answer for 5 s, Close returns an error if written
// bytes may be missing there. In the latter case they are still delivered if the peer comes back.
func (c *Conn) Close() error {
	first, err := c.close()
	if first {
		c.endpoint.release()
	}
	return c.opError("close", err)
}

func (c *Conn) close() (first bool, err error) {
	d := c.driver
	d.Lock()
	defer d.Unlock()
	if c.closed {
		return false, net.ErrClosed
	}
	c.closed = true
	pending := c.socket.Close()
	d.Push()
	if !pending {
		return true, nil
	}
	atRisk := c.socket.Unconfirmed()
	err = c.linger(d.Now() + closeLimit)
	if !atRisk || errors.Is(err, xnic.ErrPeerClosed) {
		return true, nil
	}
	return true, err
}

// linger waits until the peer has the socket's chunks, and then for its answer to a ping that follows the records.
func (c *Conn) linger(deadline time.Duration) error {
	d := c.driver
	if c.socket.AwaitChunks(nil) {
		w := d.NewWaiter(context.Background(), deadline)
		c.socket.AwaitChunks(w)
		d.Block(w)
	}
	if c.socket.AwaitChunks(nil) {
		return os.ErrDeadlineExceeded
	}
	messages := d.Stack().Messages
	ping := messages.Ping(c.socket.Peer().Number())
	d.Await(context.Background(), ping, deadline)
	if !ping.Done() {
		messages.Abandon(ping)
		return os.ErrDeadlineExceeded
	}
	_, err := ping.Result()
	messages.Release(ping)
	return err
}

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadlines(t, true, true) }

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadlines(t, true, false) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, false, true) }

func (c *Conn) setDeadlines(t time.Time, read, write bool) error {
	deadline := progress.Never
	if !t.IsZero() {
		deadline = c.driver.At(t)
	}
	c.driver.Lock()
	defer c.driver.Unlock()
	if c.closed {
		return c.opError("set", net.ErrClosed)
	}
	// A wait that ends too early goes on by itself, so only an earlier deadline must end one.
	if read {
		if deadline < c.readDeadline {
			c.socket.WakeReader()
		}
		c.readDeadline = deadline
	}
	if write {
		if deadline < c.writeDeadline {
			c.socket.WakeWriter()
		}
		c.writeDeadline = deadline
	}
	return nil
}
