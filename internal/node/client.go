package node

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

// ErrLost is the cause with which everything fails once the connection to the manager is down.
var ErrLost = errors.New("xnic: node manager lost")

// Stats counts the frames that a client has exchanged with its manager.
type Stats struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
}

// A Client is an endpoint's connection to its manager, which carries all its streams to other hosts under one key.
type Client struct {
	Stats Stats
	// Lost, if set, is called when the connection goes down.
	Lost func()

	stack    *proto.Stack
	key      wire.KeyID
	session  *stream.Session
	path     string
	out      Outbox
	incoming stream.Frame
	closed   bool

	slots   SlotMemory
	lent    SlotSet
	lentFor [Slots]netip.Addr // the host of the block in each slot that is lent
	framer  stream.Framer
}

// Start has a stack accept streams from the manager, which has enrolled it with a key. To dial
// with that key, the caller makes the client the stack's Manager.
func (a *Attachment) Start(hub *shm.Hub, stack *proto.Stack, key wire.KeyID) (c *Client, err error) {
	defer a.Close()
	socket := a.socket
	a.socket = -1
	if err := hub.Watch(socket, func() {}); err != nil {
		return nil, errors.New("cannot watch the socket of the node manager; raise fs.epoll.max_user_watches")
	}
	c = &Client{stack: stack, key: key, path: a.path}
	c.slots, err = MapSlots(a.memory)
	if err == nil {
		c.out.Conn, err = hub.NewConn(socket, a.memory, shm.Attacher, c)
	}
	if err != nil {
		c.slots.Unmap()
		hub.Drop(socket)
		return nil, fmt.Errorf("the node manager at %s: %w", a.path, err)
	}
	c.session = stack.Mux.NewSession(c)
	stack.Link.ReferTo(a.Manager.Addr.Port())
	return c, nil
}

// Close leaves the manager, which still relays what it has been given.
func (c *Client) Close() {
	c.closed = true
	c.out.Conn.Close()
	c.slots.Unmap()
}

// Leave is Close for a stack that goes on. It ends the streams that are left.
func (c *Client) Leave(cause error) {
	c.Close()
	c.out.Discard()
	c.session.Fail(cause)
}

// Drain reads the manager's last frames, and then takes the manager for lost.
func (c *Client) Drain() { c.out.Conn.Drain() }

// The frames between a client and its manager name a stream by the far endpoint's address.
func idOf(addr netip.AddrPort) stream.ID {
	return stream.ID{Host: addr.Addr(), Number: uint64(addr.Port())}
}
func addrOf(id stream.ID) netip.AddrPort { return netip.AddrPortFrom(id.Host, uint16(id.Number)) }

// Dial implements proto.Dialer.
func (c *Client) Dial(addr netip.AddrPort, handler channel.Handler) channel.Channel {
	return c.session.Dial(idOf(addr), handler)
}

// Accept implements stream.Conn.
func (c *Client) Accept(id stream.ID, ch channel.Channel) channel.Handler {
	return c.stack.Accept(addrOf(id), c.key, ch)
}

// Full implements stream.Conn.
func (c *Client) Full() bool { return c.out.Queued() > 0 }

// Send implements stream.Conn. It ignores the urgency, since the manager packs the frames that it finds.
func (c *Client) Send(id stream.ID, f *stream.Frame, _ channel.Urgency) {
	if !c.closed {
		c.out.Send(addrOf(id), f)
		c.Stats.Sent++
	}
}

// BlockRoom implements stream.Conn. A slot is lent until its block has reached the far host. So a host
// may hold only as many slots as are still free, and one that does not answer leaves the others theirs.
func (c *Client) BlockRoom(id stream.ID) stream.Room {
	held := 0
	for slot := range c.lentFor {
		if c.lentFor[slot] == id.Host {
			held++
		}
	}
	switch {
	case c.closed:
		return stream.RoomLater
	case held < c.lent.Free():
		return stream.RoomNow
	case held > 0:
		return stream.RoomLater
	}
	return stream.RoomNone
}

// SendBlock implements stream.Conn.
func (c *Client) SendBlock(id stream.ID, b stream.Block, data []byte) {
	b.Name = c.lent.Take()
	c.lentFor[b.Name] = id.Host
	copy(c.slots.Outbound(b.Name, b.Size), data)
	c.Send(id, c.framer.Block(b), channel.Now)
}

// Receive implements shm.Handler.
func (c *Client) Receive(kind uint8, frame []byte) {
	f := &c.incoming
	from, ok := Parse(kind, frame, f)
	if !ok {
		return
	}
	c.Stats.Received++
	switch f.Kind {
	case stream.KindBlock:
		c.receiveBlock(idOf(from), f)
	case stream.KindRelease:
		c.receiveRelease(f.Released())
	default:
		c.session.Receive(idOf(from), f)
	}
}

func (c *Client) receiveBlock(id stream.ID, f *stream.Frame) {
	if b, ok := f.Block(); ok && b.Name < Slots {
		c.session.ReceiveBlock(id, b, c.slots.Inbound(b.Name, b.Size))
		c.Send(id, c.framer.Release(b.Name), channel.Now)
	}
}

func (c *Client) receiveRelease(slot uint64) {
	if c.lent.Has(slot) {
		c.lent.Remove(slot)
		c.lentFor[slot] = netip.Addr{}
		c.stack.Mux.Writable()
	}
}

// Resume implements shm.Handler.
func (c *Client) Resume() {
	c.out.Flush(func(netip.AddrPort, int) {})
	if !c.Full() {
		c.stack.Mux.Writable()
	}
}

// Down implements shm.Handler.
func (c *Client) Down(error) {
	c.Close()
	c.out.Discard()
	cause := fmt.Errorf("%w: the one at %s has ended, or cut us off; see its log, and open the endpoint again", ErrLost, c.path)
	c.stack.Messages.Fail(cause)
	c.session.Fail(cause)
	if c.Lost != nil {
		c.Lost()
	}
}
