package node

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

// ErrLost is the cause with which everything fails once the line to the manager is down.
var ErrLost = errors.New("xnic: node manager lost")

// Stats counts the frames that a client has exchanged with its manager.
type Stats struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
}

// A Client is a client's line to its manager, which carries all its channels to other hosts.
type Client struct {
	Stats Stats
	// Lost, if set, is called when the line goes down.
	Lost func()

	stack    *proto.Stack
	path     string
	out      Outbox
	incoming stream.Frame
	closed   bool
}

// Start makes an attachment that has been enrolled the way of a stack to the network.
func (a *Attachment) Start(hub *shm.Hub, stack *proto.Stack) (t *Client, err error) {
	defer a.Close()
	t = &Client{stack: stack, path: a.path}
	socket := a.socket
	if a.socket = -1; hub.Watch(socket, func() {}) != nil {
		return nil, errors.New("cannot watch the socket of the node manager; raise fs.epoll.max_user_watches")
	}
	if t.out.Conn, err = hub.NewConn(socket, a.memory, shm.Attacher, t); err != nil {
		hub.Drop(socket)
		return nil, fmt.Errorf("the node manager at %s: %w", a.path, err)
	}
	stack.Manager = t
	stack.Link.ReferTo(a.Manager.Addr.Port())
	return t, nil
}

// Close leaves the manager, which still relays what it has been given.
func (t *Client) Close() {
	t.closed = true
	t.out.Conn.Close()
}

// Full implements stream.Conn.
func (t *Client) Full() bool { return t.out.Queued() > 0 }

// Send implements stream.Conn. The manager packs what it finds.
func (t *Client) Send(to netip.AddrPort, f *stream.Frame, _ channel.Urgency) {
	if !t.closed {
		t.out.Send(to, f)
		t.Stats.Sent++
	}
}

// Receive implements shm.Handler.
func (t *Client) Receive(kind uint8, frame []byte) {
	if from, ok := Parse(kind, frame, &t.incoming); ok {
		t.Stats.Received++
		t.stack.Mux.Receive(t, from, &t.incoming)
	}
}

// Resume implements shm.Handler.
func (t *Client) Resume() {
	for more := true; more; {
		_, _, more = t.out.Next()
	}
	if !t.Full() {
		t.stack.Mux.Writable()
	}
}

// Down implements shm.Handler.
func (t *Client) Down(error) {
	t.closed, t.out = true, Outbox{Conn: t.out.Conn}
	cause := fmt.Errorf("%w: the one at %s has ended, or cut us off; see its log, and open the endpoint again", ErrLost, t.path)
	t.stack.Messages.Fail(cause)
	if t.stack.Mux.Fail(t, cause); t.Lost != nil {
		t.Lost()
	}
}
