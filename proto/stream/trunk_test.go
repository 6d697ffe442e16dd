package stream

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// A recorder writes the frames that it is given back into a stream.
type recorder struct{ stream []byte }

func (r *recorder) Writable(*Trunk)    {}
func (r *recorder) Down(*Trunk, error) {}

func (r *recorder) Receive(_ *Trunk, ports Ports, f *Frame) {
	b := make([]byte, HeaderLen+len(f.Payload))
	r.stream = append(r.stream, b[:PutFrame(b, ports, f)]...)
}

func FuzzTrunk(f *testing.F) {
	f.Add([]byte("\x01\x02\x00\xe8\x1c\xe9\x1c\x43\x00\x00\x00hi\x04\x00"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		station, err := link.NewStation(link.Config{Random: func([]byte) {}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		var r recorder
		var line *Trunk
		station.Add(netip.AddrPort{}, func(c *link.Conn) channel.Handler { line = NewTrunk(c, &r); return line })
		n := line.Consume(stream)
		if !bytes.HasPrefix(stream[:n], r.stream) || line.Conn != nil && n != len(r.stream) {
			t.Errorf("took %d bytes of %x as %x", n, stream, r.stream)
		}
	})
}
