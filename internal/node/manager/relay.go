package manager

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// A dial costs a key exchange. So the manager starts one every dialInterval, for its clients
	// in turn, and a client has at most clientDials under way.
	dialInterval = 500 * time.Microsecond
	clientDials  = 256
)

var errNoEndpoint = errors.New("no endpoint that the node manager reaches can have that address")

// A relay forwards the stream between a client and one far endpoint. An open frame from
// either end makes it, and a close frame ends it.
type relay struct {
	client  *client
	addr    netip.AddrPort
	hop     *hop // nil while it waits for its turn to dial
	route   stream.Route
	dialing bool // the hop is not open yet

	nonce, peerNonce uint64
	unread           int              // the cost of its frames that the client has no room for
	blocks           int              // those for the client that it has not been handed yet
	node             list.Node[relay] // in hop.relays or client.undialed
}

func (c *client) addRelay(addr netip.AddrPort, nonce uint64) (*relay, error) {
	ip := addr.Addr()
	unicast := ip.IsGlobalUnicast() || ip.IsLoopback() || ip.IsLinkLocalUnicast()
	switch limits := &c.manager.limits; {
	case addr.Port() == 0 || !unicast || ip.Is4() != c.tenant.loopback.addr.Addr().Is4():
		return nil, errNoEndpoint
	case len(c.relays) == limits.clientRelays || c.user.relays == limits.relays:
		return nil, fmt.Errorf("the node manager allows a client %d channels, and a user %d", limits.clientRelays, limits.relays)
	}
	r := &relay{client: c, addr: addr, nonce: nonce}
	c.relays[addr] = r
	c.user.relays++
	return r, nil
}

func (r *relay) removed() bool { return r.client.relays[r.addr] != r }

func (r *relay) remove() {
	if !r.removed() {
		r.setHop(nil)
		r.client.user.relays--
		r.client.recent = nil
		delete(r.client.relays, r.addr)
	}
}

// setHop moves the relay to a hop, or with nil takes it off its hop.
func (r *relay) setHop(h *hop) {
	r.node.Unlink()
	r.endDial()
	r.hop = h
	if h != nil {
		h.relays.PushBack(&r.node, r)
	}
}

func (r *relay) endDial() {
	if r.dialing {
		r.dialing = false
		r.client.dials--
		r.client.queueForDial()
	}
}

// findHop joins an existing hop, or has the relay wait for its turn to dial.
func (r *relay) findHop() {
	if !r.joinExisting() {
		r.setHop(nil)
		r.client.undialed.PushBack(&r.node, r)
		r.client.queueForDial()
	}
}

func (r *relay) joinExisting() bool {
	t := r.client.tenant
	switch trunk := t.trunks.Find(r.addr); {
	case trunk != nil:
		r.join(hopOf(trunk), stream.ViaOwnAddr)
	case t.isLocal(r.addr) && t.clients[r.addr.Port()] != nil:
		r.join(t.loopback, stream.ViaManager)
	case t.managers[r.addr.Addr()] != nil && r.route.MayGuess():
		r.join(t.managers[r.addr.Addr()], stream.ViaGuess)
	default:
		return false
	}
	return true
}

func (c *client) queueForDial() {
	if c.undialed.Len() > 0 && c.dials < clientDials && !c.dialNode.Linked() && c.node.Linked() {
		c.manager.dialers.PushBack(&c.dialNode, c)
	}
}

// dialNext gives the next client its turn to dial.
func (m *Manager) dialNext() {
	c := m.dialers.Front()
	c.dialNode.Unlink()
	for r := c.undialed.Front(); r != nil; r = c.undialed.Front() {
		if !r.joinExisting() {
			r.dial(r.addr, stream.ViaOwnAddr)
			m.dialAt = m.now + dialInterval
			break
		}
	}
	c.queueForDial()
}

// dial joins the hop to addr, and opens a trunk for that if there is none and the limit allows.
func (r *relay) dial(addr netip.AddrPort, via stream.Via) {
	t := r.client.tenant
	switch m := t.manager; {
	case m.device.Ports != nil && t.isLocal(addr):
		r.fail(m.localDialResult(addr.Port()), "")
	case t.refusesTrunk(addr):
		r.fail(stream.ReasonRefused, fmt.Sprintf("the node manager allows a user %d connections", m.limits.trunks))
	case addr == t.loopback.addr:
		r.join(t.loopback, via)
	default:
		h := hopOf(t.trunks.Dial(t.link, addr))
		if via == stream.ViaManager {
			t.managers[addr.Addr()] = h
		}
		r.join(h, via)
	}
}

// reroute reports whether the relay has another way to try after its dial has failed.
func (r *relay) reroute(cause error) bool {
	next, retry := r.route.Next(r.addr, cause)
	if retry && next == r.addr {
		r.findHop()
	} else if retry {
		r.dial(next, stream.ViaManager)
	}
	return retry
}

// join puts the relay on a hop, and sends its open frame as soon as that is open.
func (r *relay) join(h *hop, via stream.Via) {
	r.setHop(h)
	r.route.Use(via)
	if h.open {
		r.hopOpened()
	} else {
		r.dialing = true
		r.client.dials++
	}
}

func (r *relay) hopOpened() {
	r.endDial()
	r.send(stream.OpenFrame(r.nonce, r.peerNonce))
}

// send forwards a frame of the client's. A client sends none that matters before the hop is open.
func (r *relay) send(f *stream.Frame) {
	if c := r.client; r.hop != nil && r.hop.open {
		c.manager.stats.Relayed++
		r.hop.send(c, flowKey{port: c.port}, r.ports(), f)
	}
}

func (r *relay) ports() stream.Ports {
	return stream.Ports{Source: r.client.port, Destination: r.addr.Port()}
}

// sendOpen forwards the client's open frame, or finds a hop for it.
func (r *relay) sendOpen(f *stream.Frame) {
	r.nonce, r.peerNonce = f.Nonces()
	if r.hop == nil {
		r.findHop()
	} else {
		r.send(f)
	}
}

// receiveOpen forwards the far endpoint's open frame. The stream uses that frame's hop from then on.
func (r *relay) receiveOpen(h *hop, f *stream.Frame) {
	r.peerNonce, _ = f.Nonces()
	if r.hop != h {
		r.setHop(h)
	}
	r.receive(f)
}

// receive forwards a frame to the client.
func (r *relay) receive(f *stream.Frame) {
	switch {
	case f.Kind != stream.KindClose:
		r.route.Use(stream.ViaManager) // the endpoint has answered, so the hop is no longer a guess
	case !f.Closes(r.nonce, r.peerNonce): // it ends an earlier stream, which the client may still have
	case f.Reason() == stream.ReasonNobody && r.reroute(channel.ErrNobody):
		return
	default:
		r.remove()
		r.client.deliver(r.addr, f)
		return
	}
	r.unread += r.client.deliver(r.addr, f)
	if r.unread > 2*stream.Window {
		r.cutForExcess()
	}
}

// cutForExcess ends a stream whose far end ignores the window.
func (r *relay) cutForExcess() {
	const how = "without waiting for acknowledgements"
	r.send(stream.CloseFrame(r.nonce, r.peerNonce, stream.ReasonAbuse, "too much was sent "+how))
	r.fail(stream.ReasonAbuse, "it sent too much "+how)
}

func (r *relay) fail(why stream.Reason, text string) {
	if !r.removed() {
		r.remove()
		r.client.deliver(r.addr, stream.CloseFrame(r.peerNonce, r.nonce, why, text))
	}
}
