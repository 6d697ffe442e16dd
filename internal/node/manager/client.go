package manager

import (
	"errors"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// A client's connection is not read while it has clientBytes waiting for the network, or
	// fairBytes while its user is over half its limit.
	clientBytes = 32 << 20
	fairBytes   = 64 << 10
)

// A client is a process's connection, and once that is enrolled, its line's user.
type client struct {
	manager  *Manager
	user     *user
	pid      int
	socket   int
	since    time.Duration
	inquired bool

	tenant   *tenant // nil until it is enrolled
	port     uint16
	out      node.Outbox
	incoming stream.Frame
	relays   relays
	recent   *relay
	queued   int // bytes on their way to the network
	waiting  int // the cost of the frames in out

	undialed list.List[relay]
	dials    int // relays that wait for a trunk to open

	node, dialNode list.Node[client]

	peerTimeout, dialTimeout time.Duration // as it has enrolled
}

// Receive implements shm.Handler.
func (c *client) Receive(kind uint8, frame []byte) {
	f := &c.incoming
	to, ok := node.Parse(kind, frame, f)
	if !ok {
		c.cutOff(errors.New("it wrote a malformed frame"))
		return
	}
	r := c.relayTo(to)
	switch {
	case f.Kind == stream.KindOpen:
		c.open(r, to, f)
	case r == nil:
	case f.Kind == stream.KindClose:
		sender, _ := f.Nonces()
		if r.send(f); sender == r.nonce || r.nonce == 0 {
			r.remove()
		}
	default:
		r.send(f)
	}
}

func (c *client) relayTo(addr netip.AddrPort) *relay {
	if c.recent == nil || c.recent.addr != addr {
		c.recent = c.relays[addr]
	}
	return c.recent
}

func (c *client) open(r *relay, to netip.AddrPort, f *stream.Frame) {
	sender, receiver := f.Nonces()
	if r == nil {
		var err error
		if r, err = c.addRelay(to); err != nil {
			refusal := stream.CloseFrame(0, sender, stream.ReasonRefused, err.Error())
			c.deliver(nil, to, &refusal)
			return
		}
	}
	r.nonce, r.peerNonce = sender, receiver
	if r.trunk == nil {
		r.route()
	} else if r.trunk.open {
		r.send(f)
	}
}

// deliver writes a frame to the client, or queues it. r is nil for a last one.
func (c *client) deliver(r *relay, from netip.AddrPort, f *stream.Frame) {
	if !c.out.Send(from, f) {
		return
	}
	cost := stream.FrameCost + len(f.Payload)
	c.user.bytes, c.waiting = c.user.bytes+cost, c.waiting+cost
	if c.user.bytes > c.manager.limits.bytes && c.waiting > 2*stream.Window {
		c.manager.overLimit = true
	}
	if r != nil {
		r.charge(cost)
	}
}

// Resume implements shm.Handler.
func (c *client) Resume() {
	for from, size, ok := c.out.Next(); ok; from, size, ok = c.out.Next() {
		cost := stream.FrameCost + size
		c.user.bytes, c.waiting = c.user.bytes-cost, c.waiting-cost
		if r := c.relayTo(from); r != nil {
			r.waiting = max(0, r.waiting-cost)
		}
	}
}

// account notes a change in what the client has waiting for the network.
func (c *client) account(bytes int) {
	c.queued, c.user.bytes = c.queued+bytes, c.user.bytes+bytes
	if c.node.Linked() {
		c.out.Conn.Pause(c.queued > clientBytes || c.queued > fairBytes && c.user.bytes > c.manager.limits.bytes/2)
	}
}

// Down implements shm.Handler.
func (c *client) Down(cause error) {
	if errors.Is(cause, shm.ErrJunk) {
		c.cutOff(cause)
	}
	c.remove()
}

func (c *client) cutOff(why error) {
	c.manager.config.Logger.Warn("a client is cut off", "pid", c.pid, "uid", c.user.uid, "why", why)
	c.manager.stats.CutOff++
	c.remove()
}

// remove ends the client's channels. What it has sent is still relayed.
func (c *client) remove() {
	if !c.node.Linked() {
		return
	}
	c.node.Unlink()
	c.dialNode.Unlink()
	c.user.clients--
	if c.tenant == nil {
		c.manager.hub.Drop(c.socket)
		return
	}
	c.out.Conn.Close()
	c.user.bytes -= c.waiting
	delete(c.tenant.clients, c.port)
	delete(c.manager.ports, c.port)
	for _, r := range c.relays {
		why := stream.ReasonDied
		if r.nonce == 0 { // it never answered this dial, which a moment later would have found nobody
			why = stream.ReasonNobody
		}
		last := stream.CloseFrame(r.nonce, r.peerNonce, why, "")
		r.send(&last)
		r.remove()
	}
	c.out, c.relays = node.Outbox{Conn: c.out.Conn}, nil // its frames may keep it for a while
	c.manager.config.Logger.Debug("a client has gone", "pid", c.pid, "port", c.port)
}
