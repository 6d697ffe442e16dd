package manager

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// maxUnsent is how much a trunk is given that it has not sent, about one batch. The rest waits in the fair queue.
	maxUnsent = 48 << 10
	// maxUnsentBulk is the same for blocks.
	maxUnsentBulk = stream.MaxBlock
	// idleTimeout is how long a trunk with no streams is kept for the next.
	idleTimeout = 10 * time.Second
)

// A hop is the next hop of some relays: a trunk, whose stream.TrunkHandler it is, or the tenant's loopback.
type hop struct {
	tenant *tenant
	addr   netip.AddrPort
	trunk  *stream.Trunk // nil for the loopback
	open   bool
	relays list.List[relay]
	usedAt time.Duration

	queue    fairQueue
	busyNode list.Node[hop]
}

func hopOf(t *stream.Trunk) *hop { return t.Handler.(*hop) }

func (h *hop) hasRoom() bool { return h.trunk.Conn.Unsent() < maxUnsent && !h.trunk.Full() }

func (h *hop) send(payer *client, key flowKey, ports stream.Ports, f *stream.Frame) {
	switch {
	case h.trunk == nil:
		h.Receive(ports, f)
	case h.queue.empty() && h.hasRoom():
		h.trunk.Send(ports, f, channel.Soon)
	default:
		h.queue.push(payer, key, ports, f)
		h.markBusy()
	}
}

func (h *hop) markBusy() {
	if !h.busyNode.Linked() {
		h.tenant.busy.PushBack(&h.busyNode, h)
	}
}

// transmit moves frames and blocks from the queue to the trunk.
func (h *hop) transmit() {
	for !h.queue.empty() && h.hasRoom() {
		h.trunk.SendEncoded(h.queue.pop(), channel.Soon)
	}
	h.transmitBlocks()
	if h.queue.empty() && !h.queue.hasBlock() {
		h.busyNode.Unlink()
	}
}

// find returns the client and the relay that a frame from the far end is for. Either may be nil.
func (h *hop) find(ports stream.Ports) (*client, *relay) {
	c := h.tenant.clients[ports.Destination]
	if c == nil {
		return nil, nil
	}
	return c, c.relayTo(netip.AddrPortFrom(h.addr.Addr(), ports.Source))
}

func (h *hop) Receive(ports stream.Ports, f *stream.Frame) {
	c, r := h.find(ports)
	if f.Kind != stream.KindOpen {
		if r != nil && r.hop == h {
			r.receive(f)
		}
		return
	}
	from := netip.AddrPortFrom(h.addr.Addr(), ports.Source)
	sender, receiver := f.Nonces()
	if h.trunk != nil && from != h.addr { // only a manager speaks for other ports than its own
		h.tenant.managers[h.addr.Addr()] = h
	}
	if c == nil {
		h.refuse(ports, sender, stream.ReasonNobody)
		return
	}
	if r == nil {
		r, _ = c.addRelay(from, receiver) // the peer is not told our limits
	}
	if r == nil {
		h.refuse(ports, sender, stream.ReasonRefused)
		return
	}
	r.receiveOpen(h, f)
}

// refuse answers an open frame, unless that port provokes more refusals than the trunk can send.
func (h *hop) refuse(ports stream.Ports, nonce uint64, why stream.Reason) {
	t := h.tenant
	key := flowKey{port: ports.Source, refusals: true}
	withinLimits := h.queue.backlog(key) < fairBytes && t.owner.bytes <= t.manager.limits.bytes
	if h.queue.empty() || withinLimits {
		back := stream.Ports{Source: ports.Destination, Destination: ports.Source}
		h.send(&t.refusals, key, back, stream.CloseFrame(0, nonce, why, ""))
	}
}

func (h *hop) Writable() {
	if h.open {
		return
	}
	h.open = true
	for r := h.relays.Front(); r != nil; r = r.node.Next() {
		r.hopOpened()
	}
}

func (h *hop) Down(cause error) {
	why, text := stream.ReasonFor(cause, h.open)
	h.remove()
	for r := h.relays.Front(); r != nil; r = h.relays.Front() {
		if !r.reroute(cause) {
			r.fail(why, text)
		}
	}
}

// sweep closes the trunk if it is no longer needed.
func (h *hop) sweep(now time.Duration) {
	h.queue.sweep()
	sending := h.open && (!h.queue.empty() || !h.trunk.Conn.Settled())
	if h.relays.Len() > 0 || sending {
		h.usedAt = now
	} else if !h.open || len(h.tenant.clients) == 0 || now-h.usedAt > idleTimeout {
		h.trunk.Close()
		h.remove()
	}
}

func (h *hop) remove() {
	h.open = false
	h.tenant.owner.trunks--
	if h.tenant.managers[h.addr.Addr()] == h {
		delete(h.tenant.managers, h.addr.Addr())
	}
	for !h.queue.empty() {
		h.queue.pop()
	}
	for h.queue.hasBlock() {
		h.queue.popBlock().Return()
	}
	h.busyNode.Unlink()
}
