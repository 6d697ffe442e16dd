package socket

import (
	"io"
	"net"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// What a shut record says of its sender.
const (
	shutWrite   = 1 // it writes no more
	shutBoth    = 2 // nor does it read
	shutRefused = 3 // it has not accepted the socket, and will not
)

// A Socket is a byte stream in each direction. It has at most one read and one write under way.
type Socket struct {
	session *session
	id      uint64
	in      inbound
	out     outbound
	queued  list.Node[Socket] // in Listener.queue
	// peerDone says that the peer takes no more records of this socket.
	peerDone bool
	closed   bool
}

// Peer returns the peer at the other end.
func (s *Socket) Peer() *msg.Peer { return s.session.peer }

// Read returns what has arrived. If it returns neither bytes nor an error, AwaitRead may follow.
func (s *Socket) Read(p []byte) (int, error) { return s.in.read(p) }

// AwaitRead lets the next bytes go straight to p, and wakes waiter once Read would return something. EndRead must follow.
func (s *Socket) AwaitRead(p []byte, waiter msg.Waiter) {
	s.in.reader = pendingIO{rest: p, waiter: waiter}
}

// EndRead returns how many bytes are in the buffer of AwaitRead.
func (s *Socket) EndRead() int { return s.in.endRead() }

// StartWrite writes as much of p as it can, and reports whether the write is over. Otherwise it
// goes on as room comes. With more, the bytes may wait to share a packet. EndWrite must follow.
func (s *Socket) StartWrite(p []byte, more bool) (over bool) { return s.out.start(p, more) }

// AwaitWrite wakes waiter when the write is over.
func (s *Socket) AwaitWrite(waiter msg.Waiter) { s.out.writer.waiter = waiter }

// EndWrite stops the write. It returns how many bytes will be delivered, and why no more can be.
func (s *Socket) EndWrite() (int, error) { return s.out.end() }

// WakeReader ends the wait of a read, so that its owner can look at its deadline.
func (s *Socket) WakeReader() { s.in.reader.wake() }

// WakeWriter does the same for a write.
func (s *Socket) WakeWriter() { s.out.writer.wake() }

// CloseWrite lets the peer read to the end of what was written.
func (s *Socket) CloseWrite() error {
	if s.out.err == nil {
		s.out.fail(errWriteShut)
		s.control(wire.RecordShut, shutWrite)
	}
	if s.closed {
		return net.ErrClosed
	}
	return nil
}

// Close ends both directions. What was written is still delivered. It reports whether the peer has yet to hear of that.
func (s *Socket) Close() (pending bool) {
	pending = !s.peerDone
	s.end(shutBoth)
	return pending
}

// Unconfirmed reports whether some of the bytes that were written may not have reached the peer.
func (s *Socket) Unconfirmed() bool { return s.out.chunks > 0 || !s.Peer().Confirmed(s.out.position) }

// AwaitChunks reports whether long writes are still on their way. If so, it wakes waiter when they no longer are.
// A second call, with nil, must follow the wait.
func (s *Socket) AwaitChunks(waiter msg.Waiter) bool {
	s.out.closer = waiter
	return s.out.chunks > 0
}

func (s *Socket) end(how uint64) {
	s.control(wire.RecordShut, how)
	s.peerDone = true
	s.closed = true
	s.session.remove(s)
	s.out.err = nil
	s.out.fail(net.ErrClosed)
	s.in.discard(net.ErrClosed)
}

func (s *Socket) control(kind wire.RecordKind, word uint64) {
	if !s.peerDone {
		s.Peer().Control(false, kind, s.id, word)
	}
}

func (s *Socket) onShut(how uint64) {
	switch how {
	case shutWrite:
		s.in.finish(io.EOF)
	case shutBoth:
		s.in.finish(io.EOF)
		s.fail(errPeerClosed)
	default:
		s.fail(errQueueFull)
	}
}

// fail ends a socket of which the peer knows no more. What has arrived can still be read.
func (s *Socket) fail(cause error) {
	s.peerDone = true
	s.session.remove(s)
	s.in.finish(cause)
	s.out.fail(cause)
}

// A pendingIO is a read or a write that is under way.
type pendingIO struct {
	rest   []byte
	done   int
	waiter msg.Waiter
}

func (p *pendingIO) advance(n int) {
	p.rest = p.rest[n:]
	p.done += n
}

func (p *pendingIO) wake() {
	if p.waiter != nil {
		p.waiter.Wake()
	}
}
