package stream

import (
	"errors"
	"iter"
	"net/netip"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// HeaderLen is what a trunk adds to a frame's payload: the kind, the payload's size, the ports and Ack.
const HeaderLen = 11

var (
	errTrunkMalformed = errors.New("it broke the protocol: a malformed frame on a shared connection")
	errTrunkClosed    = errors.New("its station has closed the connection; connect again")
)

// Ports name a stream within a trunk.
type Ports struct{ Source, Destination uint16 }

// A TrunkHandler is what a Trunk reports to.
type TrunkHandler interface {
	// Receive takes a valid frame, which is on loan.
	Receive(ports Ports, f *Frame)
	// ExpectBlock returns the sink for a block that has been announced, or nil to drop the block.
	ExpectBlock(ports Ports, b Block) Sink
	// Writable says that the trunk has opened, is no longer Full, or takes blocks again.
	Writable()
	// Down is the last call. The cause of a failed dial may be a link.Referral.
	Down(cause error)
}

// A Trunk is a link connection that carries many streams to or from a node manager.
// It is that connection's channel.Handler.
type Trunk struct {
	// Addr is the far station's address when the trunk was made. It stays the same if the connection migrates.
	Addr    netip.AddrPort
	Conn    *link.Conn // nil once the trunk has ended
	Handler TrunkHandler

	table    *TrunkTable
	open     bool
	early    OverflowQueue // the frames that were sent before the trunk opened
	incoming Frame
	node     list.Node[Trunk]

	sent     blockQueue[sentBlock]
	expected blockQueue[expectedBlock]
	framer   Framer
}

// IsOpen reports whether the trunk has opened, and not ended.
func (t *Trunk) IsOpen() bool { return t.open }

// Full reports that enough is queued, or that the trunk is not open.
func (t *Trunk) Full() bool { return !t.open || t.Conn.Full() }

// Send queues a copy of a frame.
func (t *Trunk) Send(ports Ports, f *Frame, when channel.Urgency) {
	size := HeaderLen + len(f.Payload)
	switch {
	case t.Conn == nil:
	case !t.open:
		t.early.Commit(0, PutFrame(t.early.Reserve(size), ports, f))
	default:
		// A frame that fits a packet is not split, which spares the receiver a copy.
		if size > t.Conn.MaxRecord() {
			size = HeaderLen
		}
		n := PutFrame(t.Conn.Reserve(size), ports, f)
		t.Conn.Commit(n, when)
		t.SendEncoded(f.Payload[n-HeaderLen:], when)
	}
}

// PutFrame writes a frame's header and as much of its payload as b holds, and returns their size.
func PutFrame(b []byte, ports Ports, f *Frame) int {
	b[0] = byte(f.Kind)
	le.PutUint16(b[1:], uint16(len(f.Payload)))
	le.PutUint16(b[3:], ports.Source)
	le.PutUint16(b[5:], ports.Destination)
	le.PutUint32(b[7:], f.Ack)
	return HeaderLen + copy(b[HeaderLen:], f.Payload)
}

// SendEncoded queues bytes that PutFrame has written. The trunk must be open.
func (t *Trunk) SendEncoded(b []byte, when channel.Urgency) {
	for len(b) > 0 {
		n := copy(t.Conn.Reserve(1), b)
		t.Conn.Commit(n, when)
		b = b[n:]
	}
}

// Close ends the trunk after the frames that have been sent. It does not call the handler.
func (t *Trunk) Close() {
	if t.open {
		t.Send(Ports{}, &Frame{}, channel.Now) // a frame of kind 0 tells the peer
	}
	t.Conn.Close(true)
	t.remove()
}

// Fail ends the trunk without telling the peer, and calls the handler.
func (t *Trunk) Fail(cause error) {
	t.Conn.Close(false)
	t.Down(cause)
}

func (t *Trunk) remove() {
	t.Conn = nil
	t.open = false
	t.node.Unlink()
	t.table.byAddr.Remove(t.Addr, t)
	t.endBlocks()
}

// Opened implements channel.Handler.
func (t *Trunk) Opened() {
	t.open = true
	for t.early.Len() > 0 {
		_, frame := t.early.Front()
		t.SendEncoded(frame, channel.Now)
		t.early.Pop()
	}
	t.Handler.Writable()
}

// Consume implements channel.Handler.
func (t *Trunk) Consume(b []byte) int {
	rest := b
	for t.Conn != nil && len(rest) >= HeaderLen {
		size := HeaderLen + int(le.Uint16(rest[1:]))
		if size > HeaderLen+MaxPayload {
			t.Fail(errTrunkMalformed)
		}
		if t.Conn == nil || len(rest) < size {
			break
		}
		t.incoming = Frame{Kind: Kind(rest[0]), Ack: le.Uint32(rest[7:]), Payload: rest[HeaderLen:size]}
		switch {
		case t.incoming.Valid():
			t.receive(Ports{Source: le.Uint16(rest[3:]), Destination: le.Uint16(rest[5:])}, &t.incoming)
		case t.incoming.Kind == 0:
			t.Fail(errTrunkClosed)
		default:
			t.Fail(errTrunkMalformed)
		}
		rest = rest[size:]
	}
	return len(b) - len(rest)
}

func (t *Trunk) receive(ports Ports, f *Frame) {
	switch f.Kind {
	case KindBlock:
		t.receiveBlock(ports, f)
	case KindRelease:
		t.receiveRelease(f.Released())
	default:
		t.Handler.Receive(ports, f)
	}
}

// Down implements channel.Handler.
func (t *Trunk) Down(cause error) {
	t.remove()
	t.Handler.Down(cause)
}

// Writable implements channel.Handler.
func (t *Trunk) Writable() { t.Handler.Writable() }

// Waiting is always true, since a manager cannot know whether its clients wait.
func (t *Trunk) Waiting() bool { return true }

// A TrunkTable holds the trunks of a link.Station, whether an endpoint's or a manager's. Several
// may lead to one address, since a manager may dial each of an endpoint's addresses, and with each key.
type TrunkTable struct {
	newHandler func(*Trunk) TrunkHandler
	byAddr     multimap.Map[netip.AddrPort, *Trunk]
	all        list.List[Trunk]
}

// NewTrunkTable returns an empty table. It calls newHandler for each new trunk, before it adds that.
func NewTrunkTable(newHandler func(*Trunk) TrunkHandler) *TrunkTable {
	return &TrunkTable{newHandler: newHandler, byAddr: multimap.Map[netip.AddrPort, *Trunk]{}}
}

// Accept makes a trunk of a connection.
func (tt *TrunkTable) Accept(conn *link.Conn) channel.Handler {
	t := &Trunk{Addr: conn.Addr(), Conn: conn, table: tt}
	t.Handler = tt.newHandler(t)
	tt.byAddr.Add(t.Addr, t)
	tt.all.PushBack(&t.node, t)
	return t
}

// Dial returns the trunk to addr with the station's first key, which it opens if there is none.
func (tt *TrunkTable) Dial(station *link.Station, addr netip.AddrPort) *Trunk {
	fits := func(t *Trunk) bool { return t.Conn.Key() == station.DialKey() }
	if tt.byAddr.Find(addr, fits) == nil {
		conn := station.Add(addr, tt.Accept)
		conn.Trunk = true
		conn.Open()
	}
	return tt.byAddr.Find(addr, fits)
}

// Find returns the oldest trunk to addr, or nil.
func (tt *TrunkTable) Find(addr netip.AddrPort) *Trunk { return tt.byAddr.First(addr) }

// Len returns the number of trunks.
func (tt *TrunkTable) Len() int { return tt.all.Len() }

// All yields the trunks, oldest first. The loop may close the trunk that it is given.
func (tt *TrunkTable) All() iter.Seq[*Trunk] { return tt.all.All() }
