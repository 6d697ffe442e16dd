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
	listening := make(chan netip.AddrPort, 1)
	served = make(chan error, 1)
	go func() {
		defer close(listening)
		end := &task{Serve: true, Local: netip.MustParseAddrPort("127.0.0.1:0"), CPUs: []int{0, 0}}
		server, err := openTCP(end, func(addr netip.AddrPort) { listening <- addr })
		if err == nil {
			defer server.Close()
			err = serve(wrap(server))
		}
		served <- err
	}()
	link, err := openTCP(&task{Remotes: []netip.AddrPort{<-listening}, CPUs: []int{0, 0}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { link.Close() })
	return &client{transport: link, duration: time.Millisecond}, served
}

func TestServerRefusesInvalidCommands(t *testing.T) {
	for _, cmd := range []command{
		{Op: opEcho, Size: maxSize + 1, Count: 1},
		{Op: opStream, Size: 0, Count: 1},
		{Op: opEcho, Size: 8, Count: maxCount + 1},
		{Op: opFinish + 1, Size: 8, Count: 1},
	} {
		c, served := session(t, func(t transport) transport { return t })
		if _, err := c.call(cmd); err == nil || !strings.Contains(err.Error(), "refused") || <-served == nil {
			t.Errorf("%+v: %v", cmd, err)
		}
	}
}

// A corrupter damages the last byte of long messages.
type corrupter struct{ transport }

func (g corrupter) receive(message []byte) error {
	err := g.transport.receive(message)
	if len(message) > 100 {
		message[len(message)-1]++
	}
	return err
}

func (g corrupter) receiveStream(window [][]byte, times int) error {
	err := g.transport.receiveStream(window, times)
	last := window[len(window)-1]
	last[len(last)-1]++
	return err
}

func TestDamageIsNoticed(t *testing.T) {
	c, _ := session(t, func(t transport) transport { return corrupter{t} })
	for name, test := range map[string]func(int, *Figures) error{"latency": c.latency, "stream": c.stream} {
		if err := test(1000, new(Figures)); !errors.Is(err, errCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzCommand(f *testing.F) {
	f.Add([]byte{0, 0, 0, 2, 0, 1, 0, 1, 0, 0, 0, 9})
	memory := make([]byte, maxSize)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var cmd command
		if _, err := binary.Decode(encoded, binary.BigEndian, &cmd); err != nil || cmd.validate() != nil {
			return
		}
		window := cmd.window(memory)
		if len(window) < 1 || len(window) > windowMessages || len(window[len(window)-1]) != int(cmd.Size) {
			t.Fatalf("%+v gave a window of %d", cmd, len(window))
		}
	})
}
