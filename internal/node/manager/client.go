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
	// The manager stops reading a client that has clientBytes waiting for the network, or
	// fairBytes while its user is over half its limit.
	clientBytes = 32 << 20
	fairBytes   = 64 << 10
)

// A client is a process's connection to the manager. Once it is enrolled, it is that connection's shm.Handler.
type client struct {
	manager     *Manager
	user        *user
	pid         int
	socket      int
	connectedAt time.Duration
	inquired    bool

	tenant   *tenant // nil until it is enrolled
	port     uint16
	out      node.Outbox
	incoming stream.Frame
	relays   map[netip.AddrPort]*relay
	recent   *relay
	slots    clientSlots
	outbound int // the cost of its frames that wait for a trunk, and of the slots that it has lent
	unread   int // the cost of the frames that wait in out, and of the blocks that wait for a slot

	undialed list.List[relay]
	dials    int // relays that wait for a trunk to open

	node, dialNode           list.Node[client]
	peerTimeout, dialTimeout time.Duration
}

func (c *client) Receive(kind uint8, frame []byte) {
	f := &c.incoming
	to, ok := node.Parse(kind, frame, f)
	if !ok {
		c.cutOff(errors.New("it wrote a malformed frame"))
		return
	}
	switch r := c.relayTo(to); {
	case f.Kind == stream.KindBlock:
		c.receiveBlock(to, f)
	case f.Kind == stream.KindRelease:
		c.receiveRelease(f.Released())
	case r == nil && f.Kind == stream.KindOpen:
		sender, _ := f.Nonces()
		if added, err := c.addRelay(to, sender); err != nil {
			c.deliver(to, stream.CloseFrame(0, sender, stream.ReasonRefused, err.Error()))
		} else {
			added.sendOpen(f)
		}
	case r == nil:
	case f.Kind == stream.KindOpen:
		r.sendOpen(f)
	case f.Kind == stream.KindClose:
		sender, _ := f.Nonces()
		r.send(f)
		if sender == r.nonce || r.nonce == 0 {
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

// deliver writes a frame to the client. If the frame has to be queued, it returns the frame's cost.
func (c *client) deliver(from netip.AddrPort, f *stream.Frame) (cost int) {
	if c.out.Send(from, f) {
		cost = stream.FrameCost + len(f.Payload)
		c.chargeUnread(cost)
	}
	return cost
}

func (c *client) Resume() {
	c.out.Flush(func(from netip.AddrPort, size int) {
		cost := stream.FrameCost + size
		c.chargeUnread(-cost)
		if r := c.relayTo(from); r != nil {
			r.unread = max(0, r.unread-cost)
		}
	})
}

func (c *client) chargeUnread(cost int) {
	c.unread += cost
	c.user.bytes += cost
	if cost > 0 && c.isOverLimit() {
		c.manager.overLimit = true
	}
}

// isOverLimit reports whether the client has so much unread that it is to blame for its user's excess.
func (c *client) isOverLimit() bool {
	return c.user.bytes > c.manager.limits.bytes && c.unread > 2*stream.Window
}

func (c *client) chargeOutbound(cost int) {
	c.outbound += cost
	c.user.bytes += cost
	if c.node.Linked() {
		userIsShort := c.user.bytes > c.manager.limits.bytes/2
		c.out.Conn.Pause(c.outbound > clientBytes || userIsShort && c.outbound > fairBytes)
	}
}

func (c *client) Down(cause error) {
	if errors.Is(cause, shm.ErrCorrupt) {
		c.cutOff(cause)
	}
	c.remove()
}

func (c *client) cutOff(why error) {
	c.manager.config.Logger.Warn("a client is cut off", "pid", c.pid, "uid", c.user.uid, "why", why)
	c.manager.stats.CutOff++
	c.remove()
}

// remove ends the client's streams. The frames that it has sent are still relayed.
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
	c.user.bytes -= c.unread
	delete(c.tenant.clients, c.port)
	c.closePort()
	for _, r := range c.relays {
		why := stream.ReasonDied
		if r.nonce == 0 { // the client never answered this dial, which a moment later would have found nobody
			why = stream.ReasonNobody
		}
		r.send(stream.CloseFrame(r.nonce, r.peerNonce, why, ""))
		r.remove()
	}
	// Frames that wait for a trunk keep the client reachable, so its memory is freed here.
	c.out.Discard()
	c.closeSlots()
	c.relays = nil
	c.manager.config.Logger.Debug("a client has gone", "pid", c.pid, "port", c.port)
}
