package stream

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// A recorder encodes the frames that it is given again.
type recorder struct {
	encoded []byte
	sinks   []*testSink
}

func (r *recorder) ExpectBlock(_ Ports, b Block) Sink {
	r.sinks = append(r.sinks, &testSink{data: make([]byte, b.Size)})
	return r.sinks[len(r.sinks)-1]
}

type testSink struct {
	data     []byte
	ends     int
	complete bool
}

func (k *testSink) Landing(offset, size int) ([]byte, channel.Landing) {
	return k.data[offset:][:size], channel.Direct
}

func (k *testSink) Landed(_, _ int) {}

func (k *testSink) End(complete bool) {
	k.ends++
	k.complete = complete
}

func (r *recorder) Writable()  {}
func (r *recorder) Down(error) {}

func (r *recorder) Receive(ports Ports, f *Frame) {
	b := make([]byte, HeaderLen+len(f.Payload))
	r.encoded = append(r.encoded, b[:PutFrame(b, ports, f)]...)
}

func newTrunkTable(t *testing.T, r *recorder) (*TrunkTable, *link.Station) {
	station, err := link.NewStation(link.Config{Random: func([]byte) {}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewTrunkTable(func(*Trunk) TrunkHandler { return r }), station
}

func TestATrunkLeavesItsTableHoweverItEnds(t *testing.T) {
	addr := netip.MustParseAddrPort("192.0.2.1:7000")
	for _, end := range []func(*Trunk){(*Trunk).Close, func(trunk *Trunk) { trunk.Fail(errTrunkMalformed) }} {
		table, station := newTrunkTable(t, new(recorder))
		station.Add(addr, table.Accept)
		if table.Dial(station, addr) == nil || table.Len() != 1 {
			t.Fatalf("after a dial to a known address there are %d trunks", table.Len())
		}
		for trunk := range table.All() {
			end(trunk)
		}
		if table.Find(addr) != nil || table.Len() != 0 {
			t.Error("the trunk is still in the table")
		}
	}
}

func FuzzTrunk(f *testing.F) {
	f.Add([]byte("\x01\x02\x00\xe8\x1c\xe9\x1c\x43\x00\x00\x00hi\x04\x00"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var r recorder
		table, station := newTrunkTable(t, &r)
		station.Add(netip.AddrPort{}, table.Accept)
		trunk := table.Find(netip.AddrPort{})
		n := trunk.Consume(input)
		if len(r.sinks) > 0 { // the frames of blocks do not reach the recorder
			n -= len(r.sinks) * (HeaderLen + BlockLen)
			input = r.encoded
		}
		if !bytes.HasPrefix(input, r.encoded) || trunk.Conn != nil && n != len(r.encoded) {
			t.Errorf("took %d bytes of %x as %x", n, input, r.encoded)
		}
	})
}

// FuzzBlocks announces small blocks and lands pieces of them. Each order is a block's number, an
// offset and a size. With an offset of 255 it announces the block.
func FuzzBlocks(f *testing.F) {
	f.Add([]byte{1, 0, 4, 1, 255, 8, 2, 255, 3, 2, 0, 3, 1, 4, 4, 1, 2, 4, 1, 6, 9, 1, 0, 2, 1, 0, 2, 3, 255, 9})
	f.Add([]byte{1, 255, 8, 1, 255, 8})
	f.Fuzz(func(t *testing.T, orders []byte) {
		var r recorder
		table, station := newTrunkTable(t, &r)
		station.Add(netip.AddrPort{}, table.Accept)
		trunk := table.Find(netip.AddrPort{})
		for o := range slices.Chunk(orders[:len(orders)/3*3], 3) {
			name, offset, size := uint64(o[0]), uint64(o[1]), int(o[2])
			if offset == 255 {
				b := make([]byte, HeaderLen+BlockLen)
				trunk.Consume(b[:PutFrame(b, Ports{}, new(Framer).Block(Block{Name: name, Size: size}))])
				continue
			}
			place, verdict := trunk.Landing(name, offset, max(size, 1))
			if verdict == channel.Direct && slices.Contains(place, 1) {
				t.Fatal("a forged packet could overwrite bytes that have landed")
			}
			if place != nil {
				copy(place, bytes.Repeat([]byte{1}, len(place)))
				trunk.Landed(name, offset, len(place))
			}
		}
		if trunk.Conn != nil {
			trunk.Close()
		}
		for _, k := range r.sinks {
			if k.ends != 1 || k.complete == slices.Contains(k.data, 0) {
				t.Errorf("a block has ended as %+v", k)
			}
		}
	})
}
