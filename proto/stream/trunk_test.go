package stream

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/link"
)

// A recorder encodes the frames that it is given again.
type recorder struct{ encoded []byte }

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
		if !bytes.HasPrefix(input[:n], r.encoded) || trunk.Conn != nil && n != len(r.encoded) {
			t.Errorf("took %d bytes of %x as %x", n, input, r.encoded)
		}
	})
}
