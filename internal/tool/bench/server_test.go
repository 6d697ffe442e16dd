package bench

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"
)

// session returns a client whose server, on loopback TCP, sees the transport through wrap.
func session(t *testing.T, wrap func(transport) transport) (c *client, served chan error) {
	listening, served := make(chan netip.AddrPort, 1), make(chan error, 1)
	go func() {
		defer close(listening)
		j := job{Serve: true, Addr: netip.MustParseAddrPort("127.0.0.1:0"), SharedCPU: true}
		server, err := openTCP(j, func(addr netip.AddrPort) { listening <- addr })
		if err == nil {
			defer server.Close()
			err = serve(wrap(server))
		}
		served <- err
	}()
	link, err := openTCP(job{Peers: []netip.AddrPort{<-listening}, SharedCPU: true}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { link.Close() })
	return &client{transport: link, duration: time.Millisecond}, served
}

func TestServerRefusesAbsurdOrders(t *testing.T) {
	for _, o := range []order{{echo, maxSize + 1, 1}, {absorb, 0, 1}, {echo, 8, maxCount + 1}, {finish + 1, 8, 1}} {
		c, served := session(t, func(t transport) transport { return t })
		if _, err := c.ask(o); err == nil || !strings.Contains(err.Error(), "refused") || <-served == nil {
			t.Errorf("%+v: %v", o, err)
		}
	}
}

// A garbler damages the last byte of long messages.
type garbler struct{ transport }

func (g garbler) receive(message []byte) error {
	err := g.transport.receive(message)
	if len(message) > 100 {
		message[len(message)-1]++
	}
	return err
}

func (g garbler) receiveStream(window [][]byte, times int) error {
	err := g.transport.receiveStream(window, times)
	last := window[len(window)-1]
	last[len(last)-1]++
	return err
}

func TestDamageIsNoticed(t *testing.T) {
	c, _ := session(t, func(t transport) transport { return garbler{t} })
	for name, test := range map[string]func(int, *Figures) error{"latency": c.latency, "stream": c.stream} {
		if err := test(1000, new(Figures)); !errors.Is(err, errCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzOrder(f *testing.F) {
	f.Add([]byte{0, 0, 0, 2, 0, 1, 0, 1, 0, 0, 0, 9})
	memory := make([]byte, maxSize)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var o order
		if _, err := binary.Decode(encoded, binary.BigEndian, &o); err != nil || o.validate() != nil {
			return
		}
		window := o.window(memory)
		if len(window) < 1 || len(window) > windowMessages || len(window[len(window)-1]) != int(o.Size) {
			t.Fatalf("%+v gave a window of %d", o, len(window))
		}
	})
}
