package link

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

func (n *node) SendTo(to netip.AddrPort, payload []byte) { n.SendVia(n.addr.Addr(), to, payload) }

func (n *node) SendVia(local netip.Addr, to netip.AddrPort, payload []byte) {
	if kind := wire.KindOf(payload); kind == wire.KindOrdered {
		n.emit(netip.AddrPortFrom(local, n.addr.Port()), to, payload)
		return
	}
	kinds := map[wire.Kind]string{
		wire.KindHello: "hello", wire.KindWelcome: "welcome", wire.KindRefusal: "refusal", wire.KindReset: "reset",
	}
	n.outbox = append(n.outbox, packet{from: netip.AddrPortFrom(local, n.addr.Port()), to: to, data: slices.Clone(payload), kind: kinds[wire.KindOf(payload)]})
}

func (n *node) Path(to netip.AddrPort) device.Path { return n.PathVia(netip.Addr{}, to) }

func (n *node) PathVia(local netip.Addr, to netip.AddrPort) device.Path {
	return &path{n, local, to, make([]byte, n.config.MaxPayload)}
}

type path struct {
	node  *node
	local netip.Addr // not valid for the node's present address
	to    netip.AddrPort
	frame []byte
}

func (p *path) Frame() []byte {
	if p.node.jammed {
		return nil
	}
	return p.frame
}

func (p *path) Suspect()                { p.node.suspects++ }
func (p *path) Variant(int) device.Path { return nil }
func (p *path) Detour() device.Path     { return nil }
func (p *path) Release()                {}

func (p *path) Train() device.Path {
	if !p.node.trains {
		return nil
	}
	return p
}

func (p *path) Send(n int) {
	own := p.node.addr
	p.node.emit(netip.AddrPortFrom(cmp.Or(p.local, own.Addr()), own.Port()), p.to, p.frame[:n])
}

// emit reads a packet with the sender's own keys, for the test to look at.
func (n *node) emit(from, to netip.AddrPort, data []byte) {
	sent := packet{from: from, to: to, data: slices.Clone(data)}
	sent.Parse(sent.data)
	conn := n.conns.Front()
	for conn.session == nil || conn.session.peer.Conn != sent.Conn {
		conn = conn.node.Next()
	}
	sent.number = wire.Expand(sent.Number, conn.flights[sent.Lane].next())
	keys := &conn.session.sealer
	payload := make([]byte, len(data)-sent.Len()-keys.trailerLen())
	if !keys.open(payload, sent.data, sent.Len(), sent.Lane, sent.number) {
		n.net.t.Fatalf("packet %x fails its sender's check", sent.data)
	}
	if sent.kind, sent.payload = "bulk", payload; sent.Lane == wire.Ordered {
		if !sent.frames.Parse(payload) {
			n.net.t.Fatalf("frames %x are malformed", payload)
		}
		if sent.frames.Survey != nil {
			return // these dialogues lose all scouts; the simulator's tests follow them
		}
		sent.kind, sent.payload = describe(&sent.frames), sent.frames.Data
	}
	n.outbox = append(n.outbox, sent)
}

// A packet is a datagram, with what a sealed one holds.
type packet struct {
	from, to netip.AddrPort
	data     []byte
	kind     string
	wire.Header
	number  packetNumber
	frames  wire.Frames
	payload []byte // of the stream, or of a transfer
}

func describe(f *wire.Frames) string {
	var parts []string
	for lane, name := range []string{"ack", "bulkack"} {
		if f.Acks[lane] != nil {
			parts = append(parts, name)
		}
	}
	switch {
	case f.Data != nil:
		parts = append(parts, "stream")
	case f.Path != nil && f.Path.IsChallenge():
		parts = append(parts, "challenge")
	case f.Path != nil:
		parts = append(parts, "response")
	case f.Eliciting:
		parts = append(parts, "ping")
	}
	return strings.Join(parts, "+")
}

func (p packet) flipped(bit int) packet {
	p.data = slices.Clone(p.data)
	p.data[bit/8] ^= 1 << (bit % 8)
	return p
}

// damaged returns the packet with its last bit flipped.
func (p packet) damaged() packet { return p.flipped(8*len(p.data) - 1) }

func (p packet) comingFrom(addr netip.AddrPort) packet {
	p.from = addr
	return p
}

func (n *node) Flush() bool {
	n.flushed = append(n.flushed, n.Stats.InTrains)
	return false
}
