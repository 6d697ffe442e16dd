package link

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A peer is a connection with a handler that keeps what it is given.
type peer struct {
	*Conn
	t                testing.TB
	opened, writable int
	down             error
	waiting          bool
	recordLen        int // Consume takes multiples of it
	stream           []byte
	buffers          map[uint64]*buffer // by transfer
}

type buffer struct {
	data   []byte
	filled ranges.Set
	busy   bool // it cannot track more now
}

func (p *peer) Opened()       { p.opened++ }
func (p *peer) Writable()     { p.writable++ }
func (p *peer) Waiting() bool { return p.waiting }

func (p *peer) Down(cause error) {
	if p.down != nil {
		p.t.Errorf("Down is called again, for %q after %q", cause, p.down)
	}
	p.down = cause
}

func (p *peer) Consume(b []byte) int {
	n := len(b) - len(b)%p.recordLen
	p.stream = append(p.stream, b[:n]...)
	return n
}

func (p *peer) Landing(id, offset uint64, size int) ([]byte, channel.Landing) {
	b := p.buffers[id]
	end := offset + uint64(size)
	switch {
	case b == nil || end < offset || end > uint64(len(b.data)) || b.filled.Covers(offset, end):
		return nil, channel.Discard
	case b.busy:
		return nil, channel.Later
	case b.filled.Overlaps(offset, end):
		return b.data[offset:end], channel.Verified
	}
	return b.data[offset:end], channel.Direct
}

func (p *peer) Landed(id, offset uint64, size int) {
	p.buffers[id].filled.Add(offset, offset+uint64(size))
}

func (p *peer) commit(record string, when channel.Urgency) channel.Position {
	return p.Commit(copy(p.Reserve(len(record)), record), when)
}

func (p *peer) write(record string) channel.Position { return p.commit(record, channel.Now) }

// writePackets writes records that fill so many packets, and returns them.
func (p *peer) writePackets(count int) string {
	data := string(pattern(count * p.MaxRecord()))
	for i := range count {
		p.write(data[i*p.MaxRecord():][:p.MaxRecord()])
	}
	return data
}

// pieceLen returns the payload of a full bulk packet.
func (p *peer) pieceLen() int {
	return (p.paths.mtu.agreed - wire.BulkHeaderLen - p.session.sealer.trailerLen()) &^ 15
}

// transfer starts sending so many pieces to a new buffer of the far end.
func (p *peer) transfer(far *peer, id uint64, pieces int) channel.Transfer {
	far.buffers[id] = &buffer{data: make([]byte, pieces*p.pieceLen())}
	return p.StartTransfer(id, pattern(pieces*p.pieceLen()))
}

// craft seals any payload as the connection's next packet, outside its loss recovery.
func (p *peer) craft(header wire.Header, payload []byte) packet {
	f := &p.recovery.lanes[header.Lane]
	number := f.next
	f.skip()
	header.Conn = p.session.peer.Conn
	header.Number = uint32(number)
	frame := make([]byte, header.Len()+len(payload)+p.session.sealer.trailerLen())
	header.Put(frame)
	p.session.sealer.seal(header.Lane, []cipherJob{{Frame: frame, Plain: payload, Number: number}})
	return packet{from: p.station.network.(*node).addr, to: p.Addr(), data: frame, Header: header, number: number, ecn: device.ECT0}
}

func (p *peer) craftStream(offset uint64, data []byte) packet {
	frame := make([]byte, wire.StreamHeaderLen+len(data))
	wire.PutStreamHeader(frame, uint32(offset))
	copy(frame[wire.StreamHeaderLen:], data)
	return p.craft(wire.Header{}, frame)
}

// wantStream checks what has arrived since the last check.
func (p *peer) wantStream(want string) {
	p.t.Helper()
	if got := string(p.stream); got != want {
		p.t.Fatalf("%d bytes have arrived, want %d: %.40q, want %.40q", len(got), len(want), got, want)
	}
	p.stream = nil
}

func (p *peer) wantTransfer(id uint64) {
	p.t.Helper()
	if b := p.buffers[id]; !b.filled.Covers(0, uint64(len(b.data))) || !bytes.Equal(b.data, pattern(len(b.data))) {
		p.t.Fatalf("transfer %d of %d bytes has filled %v, or with other bytes", id, len(b.data), b.filled)
	}
}

// wantDown checks why the connection has failed or, with nil, that it has not.
func (p *peer) wantDown(cause error) {
	p.t.Helper()
	if !errors.Is(p.down, cause) {
		p.t.Fatalf("the connection's failure is %v, want %v", p.down, cause)
	}
}

// pattern returns the first n bytes of one random sequence.
func pattern(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// window returns the congestion window in full packets.
func (p *peer) window() int {
	return p.recovery.controller.Window() / p.recovery.controller.PacketSize()
}
