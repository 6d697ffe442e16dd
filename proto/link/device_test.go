package link

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

func (n *node) source(local netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(cmp.Or(local, n.addr.Addr()), n.addr.Port())
}

func (n *node) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	if wire.KindOf(payload) == wire.KindOrdered {
		n.emit(n.source(local), to, payload, false)
		return
	}
	kinds := map[wire.Kind]string{
		wire.KindHello: "hello", wire.KindWelcome: "welcome", wire.KindRefusal: "refusal", wire.KindReset: "reset",
	}
	n.outbox = append(n.outbox, packet{from: n.source(local), to: to, data: slices.Clone(payload), kind: kinds[wire.KindOf(payload)]})
}

func (n *node) GSOThreshold() int {
	if !n.gso {
		return 0
	}
	return max(n.gsoThreshold, minGSOBatch)
}

func (n *node) OpenPath(options device.PathOptions) device.Path {
	if options.ViaKernel || options.SourcePort != 0 {
		return nil
	}
	return &path{node: n, options: options}
}

type path struct {
	node    *node
	options device.PathOptions
}

func (p *path) Reserve(frames [][]byte, size int) int {
	if p.node.blocked {
		return 0
	}
	for i := range frames {
		frames[i] = make([]byte, size)
	}
	return len(frames)
}

func (p *path) Commit(frames [][]byte) {
	p.node.commits++
	for _, frame := range frames {
		p.node.emit(p.node.source(p.options.Local), p.options.To, frame, p.options.ECN)
	}
}

func (p *path) Suspect() { p.node.suspects++ }
func (p *path) Release() {}

// emit reads a packet with the sender's own keys, for the test to look at.
func (n *node) emit(from, to netip.AddrPort, data []byte, ecn bool) {
	sent := packet{from: from, to: to, data: slices.Clone(data)}
	if ecn {
		sent.ecn = device.ECT0
	}
	sent.Parse(sent.data)
	conn := n.conns.all.Front()
	for conn.session == nil || conn.session.peer.Conn != sent.Conn {
		conn = conn.links.all.Next()
	}
	sent.number = wire.Expand(sent.Number, conn.recovery.lanes[sent.Lane].next)
	keys := &conn.session.sealer
	payload := make([]byte, len(data)-sent.Len()-keys.trailerLen())
	opened := keys.open(sent.Lane, []cipherJob{{Frame: sent.data, Plain: payload, Number: sent.number}})
	if opened == 0 {
		n.net.t.Fatalf("packet %x fails its sender's check", sent.data)
	}
	sent.kind = "bulk"
	sent.payload = payload
	if sent.Lane == wire.Ordered {
		if !sent.frames.Parse(payload) {
			n.net.t.Fatalf("frames %x are malformed", payload)
		}
		if sent.frames.Probing != nil {
			return // these dialogues lose all path probes; the simulator's tests follow them
		}
		sent.kind = describe(&sent.frames)
		sent.payload = sent.frames.Data
	}
	n.outbox = append(n.outbox, sent)
}

// A packet is a datagram, with what a sealed one holds.
type packet struct {
	from, to netip.AddrPort
	data     []byte
	kind     string
	ecn      device.ECN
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
