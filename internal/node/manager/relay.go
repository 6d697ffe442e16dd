package manager

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// A dial costs a handshake's arithmetic, so clients take turns at one every dialGap,
	// and each has at most clientDials under way.
	dialGap     = 500 * time.Microsecond
	clientDials = 256
)

var errNoEndpoint = errors.New("no endpoint that the node manager reaches can have that address")

type relays map[netip.AddrPort]*relay

// A relay is the way of a client's channel to one far endpoint. An open frame from
// either end makes it, and a close frame ends it.
type relay struct {
	client *client
	addr   netip.AddrPort
	trunk  *trunk // nil while it waits for its dial
	// guessed says that the trunk is merely one to a manager on that host, and wrongGuess
	// that the endpoint turned out not to be behind it.
	guessed, wrongGuess bool
	dialing             bool

	nonce, peerNonce uint64
	waiting          int              // the cost of its frames that the client has no room for
	node             list.Node[relay] // in trunk.relays or client.undialed
}

func (c *client) addRelay(addr netip.AddrPort) (*relay, error) {
	ip, limits := addr.Addr(), &c.manager.limits
	switch {
	case addr.Port() == 0 || ip.Is4() != c.tenant.local.addr.Addr().Is4() || !ip.IsGlobalUnicast() && !ip.IsLoopback() && !ip.IsLinkLocalUnicast():
		return nil, errNoEndpoint
	case len(c.relays) == limits.clientRelays || c.user.relays == limits.relays:
		return nil, fmt.Errorf("the node manager allows a client %d channels, and a user %d", limits.clientRelays, limits.relays)
	}
	r := &relay{client: c, addr: addr}
	c.relays[addr] = r
	c.user.relays++
	return r, nil
}

func (r *relay) remove() {
	c := r.client
	if c.relays[r.addr] != r {
		return
	}
	r.leave()
	c.user.relays--
	if delete(c.relays, r.addr); c.recent == r {
		c.recent = nil
	}
}

func (r *relay) leave() {
	r.node.Unlink()
	r.trunk, r.guessed = nil, false
	r.setDialing(false)
}

func (r *relay) setDialing(dialing bool) {
	c := r.client
	if dialing && !r.dialing {
		c.dials++
	} else if !dialing && r.dialing {
		c.dials--
		c.queueForDial()
	}
	r.dialing = dialing
}

// route finds the trunk, or has the relay wait for its turn to dial.
func (r *relay) route() {
	if !r.reuseTrunk() {
		r.client.undialed.PushBack(&r.node, r)
		r.client.queueForDial()
	}
}

func (r *relay) reuseTrunk() bool {
	s := r.client.tenant
	if t := s.trunks[r.addr]; t != nil {
		r.join(t, false)
	} else if r.addr.Addr() == s.local.addr.Addr() && s.clients[r.addr.Port()] != nil {
		r.join(s.local, false)
	} else if t := s.managers[r.addr.Addr()]; t != nil && !r.wrongGuess {
		r.join(t, true)
	} else {
		return false
	}
	return true
}

func (c *client) queueForDial() {
	if c.undialed.Len() > 0 && c.dials < clientDials && !c.dialNode.Linked() && c.node.Linked() {
		c.manager.dialers.PushBack(&c.dialNode, c)
	}
}

// dialNext gives the next client its turn.
func (m *Manager) dialNext() {
	c := m.dialers.Front()
	c.dialNode.Unlink()
	for r := c.undialed.Front(); r != nil; r = c.undialed.Front() {
		if !r.reuseTrunk() {
			r.dial(r.addr)
			m.dialAt = m.now + dialGap
			break
		}
	}
	c.queueForDial()
}

// dial joins the trunk to addr, which it makes if need be and if the limit allows.
func (r *relay) dial(addr netip.AddrPort) {
	s := r.client.tenant
	if m := s.manager; m.device.Ports != nil && addr.Addr() == s.local.addr.Addr() {
		r.fail(m.whyNotHere(addr.Port()), "")
		return
	}
	if s.trunks[addr] == nil && s.full() {
		r.fail(stream.ReasonRefused, fmt.Sprintf("the node manager allows a user %d connections", s.manager.limits.trunks))
		return
	}
	t := s.trunkTo(addr)
	if addr != r.addr && t.line != nil {
		s.managers[addr.Addr()] = t
	}
	r.join(t, false)
}

// join puts the relay on a trunk, and sends its open frame as soon as that is open.
func (r *relay) join(t *trunk, guessed bool) {
	r.attach(t)
	r.guessed = guessed
	if r.setDialing(!t.open); t.open {
		r.sendOpen()
	}
}

func (r *relay) attach(t *trunk) {
	r.leave()
	r.trunk = t
	t.relays.PushBack(&r.node, r)
}

func (r *relay) sendOpen() {
	open := stream.OpenFrame(r.nonce, r.peerNonce)
	r.send(&open)
}

// send passes on a frame of the client's. Before the trunk is open there are none that matter.
func (r *relay) send(f *stream.Frame) {
	if r.trunk != nil && r.trunk.open {
		r.trunk.send(r.client, stream.Ports{Source: r.client.port, Destination: r.addr.Port()}, f)
	}
}

// receive passes on a frame for the client.
func (r *relay) receive(f *stream.Frame) {
	guessed := r.guessed
	if r.guessed = false; f.Kind != stream.KindClose {
		r.client.deliver(r, r.addr, f)
		return
	}
	sender, receiver := f.Nonces()
	switch {
	case receiver != r.nonce && (sender != r.peerNonce || sender == 0):
		r.guessed = guessed // it is for an earlier channel, which the client may yet have to hear of
		r.client.deliver(r, r.addr, f)
	case guessed && f.Reason() == stream.ReasonNobody:
		r.leave()
		r.wrongGuess = true
		r.route()
	default:
		r.remove()
		r.client.deliver(nil, r.addr, f)
	}
}

// charge cuts a channel whose far end sends more than its window.
func (r *relay) charge(cost int) {
	if r.waiting += cost; r.waiting > 2*stream.Window {
		last := stream.CloseFrame(r.nonce, r.peerNonce, stream.ReasonAbuse, "too much was sent without waiting for acknowledgements")
		r.send(&last)
		r.fail(stream.ReasonAbuse, "it sent too much without waiting for acknowledgements")
	}
}

func (r *relay) fail(why stream.Reason, cause string) {
	if r.client.relays[r.addr] == r {
		last := stream.CloseFrame(r.peerNonce, r.nonce, why, cause)
		r.remove()
		r.client.deliver(nil, r.addr, &last)
	}
}

// reasonFor returns what to tell the clients of a trunk that has failed.
func reasonFor(cause error, wasOpen bool) (stream.Reason, string) {
	switch {
	case errors.Is(cause, channel.ErrNobody):
		return stream.ReasonNobody, ""
	case errors.Is(cause, link.ErrWrongKey):
		return stream.ReasonWrongKey, ""
	case errors.Is(cause, link.ErrRefused):
		return stream.ReasonRefused, cause.Error()
	case wasOpen:
		return stream.ReasonBroken, cause.Error()
	}
	return stream.ReasonLost, cause.Error()
}
