package shm

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/ring"
)

// pieceBytes lets the two copies of a transfer overlap early, and stay in the caches.
const pieceBytes = 16<<10 - stream.PieceHeaderLen

// A carrier is a line to a neighbour as a stream.Transport, and before that the dial.
type carrier struct {
	neighbours *Connector
	addr       netip.AddrPort
	duct       *stream.Channel
	line       *Conn
	// Descriptors of a dial, or -1. rival is the neighbour's own dial, which has to give way.
	socket, memory, rival int
}

func (c *carrier) hearAnswer() {
	message, passed, err := Receive(c.socket, make([]byte, maxGreeting))
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	if passed >= 0 {
		unix.Close(passed)
	}
	g, ok := c.neighbours.config.open(message)
	if !ok || c.start(c.memory, Creator) != nil {
		c.duct.Fail(proto.ErrDeclined)
		return
	}
	c.opened(g)
}

// start turns the dial into a line.
func (c *carrier) start(memory int, end End) (err error) {
	if c.line, err = c.neighbours.hub.NewConn(c.socket, memory, end, c); err == nil {
		c.socket = -1
		c.release()
		c.neighbours.Stats.Peers++
	}
	return err
}

func (c *carrier) opened(g greeting) {
	c.duct.Opened(stream.Sizes{Record: min(g.maxRecord, c.neighbours.config.MaxRecord), Piece: pieceBytes, PerFrame: 1})
}

// yieldTo reports whether a new connection from the neighbour's address is to be
// answered. When both dial at once, the one with the lower address goes on, and keeps
// the other's socket unanswered until that gives way.
func (c *carrier) yieldTo(socket int) bool {
	n := c.neighbours
	if c.line != nil {
		c.line.Settle() // a neighbour that has restarted may have left last words
	}
	if c.socket < 0 || n.addrFor(c.addr).Compare(c.addr) > 0 {
		return true
	}
	if c.dropRival(); n.hub.Watch(socket, c.dropRival) == nil {
		c.rival = socket
	}
	return false
}

func (c *carrier) dropRival() {
	if c.rival >= 0 {
		c.neighbours.hub.Drop(c.rival)
		c.rival = -1
	}
}

// release closes what is left of the dial.
func (c *carrier) release() {
	if c.dropRival(); c.socket >= 0 {
		c.neighbours.hub.Drop(c.socket)
	}
	if c.memory >= 0 {
		unix.Close(c.memory)
	}
	c.socket, c.memory = -1, -1
}

// Reserve implements stream.Transport.
func (c *carrier) Reserve(size int, bulk bool) []byte { return c.line.Reserve(size, bulk) }

// Fill implements stream.Transport.
func (c *carrier) Fill(room, piece []byte) { ring.Stream(room, piece) }

// Commit implements stream.Transport. Nothing is gained by holding a frame back.
func (c *carrier) Commit(kind stream.Kind, n int, _ channel.Urgency) {
	c.line.Commit(uint8(kind), n)
	c.neighbours.Stats.Sent++
}

// Consumed implements stream.Transport.
func (c *carrier) Consumed() channel.Position {
	if c.line == nil {
		return 0
	}
	return channel.Position(c.line.Consumed())
}

// Close implements stream.Transport.
func (c *carrier) Close() {
	n := c.neighbours
	if c.release(); c.line != nil {
		c.line.Close()
		n.Stats.Peers--
	}
	n.carriers.Remove(c.addr, c)
}

// Receive implements Handler.
func (c *carrier) Receive(kind uint8, frame []byte) {
	if c.neighbours.Stats.Received++; c.duct.Closing() {
		c.line.Mute() // or the neighbour would take its message for delivered
	}
	c.duct.Receive(stream.Kind(kind), frame)
}

// Resume implements Handler.
func (c *carrier) Resume() { c.duct.Resume() }

// Down implements Handler.
func (c *carrier) Down(cause error) { c.duct.Fail(cause) }
