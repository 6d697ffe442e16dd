package stream_test

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

// A side is an endpoint, and the trunk on which its frames wait for the test to deliver them.
type side struct {
	*stream.Mux
	ducts    stream.Set
	addr     netip.AddrPort
	far      *side
	outbox   []stream.Frame
	full     bool
	handlers []*handler
}

const timeout = 8 * time.Second

func twoSides() (a, b *side) {
	sides := [2]*side{}
	for i := range sides {
		s, random := &side{addr: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i+1))}, rand.NewChaCha8([32]byte{byte(i)})
		s.ducts.PeerTimeout = timeout
		s.Mux = stream.NewMux(stream.MuxConfig{
			Channels: &s.ducts, MaxRecord: 1000, Random: func(b []byte) { _, _ = random.Read(b) },
			Accept: func(_ netip.AddrPort, ch channel.Channel) channel.Handler { return s.attach(ch) },
		})
		sides[i] = s
	}
	sides[0].far, sides[1].far = sides[1], sides[0]
	return sides[0], sides[1]
}

func (s *side) Full() bool { return s.full }

func (s *side) Send(_ netip.AddrPort, f *stream.Frame, _ channel.Urgency) {
	s.outbox = append(s.outbox, stream.Frame{Kind: f.Kind, Ack: f.Ack, Payload: slices.Clone(f.Payload)})
}

func (s *side) attach(ch channel.Channel) *handler {
	s.handlers = append(s.handlers, &handler{Channel: ch})
	return s.last()
}

func (s *side) last() *handler { return s.handlers[len(s.handlers)-1] }

func (s *side) live() bool { return len(s.handlers) > 0 && !s.last().ended }

func (s *side) dial() {
	h := s.attach(nil)
	h.Channel = s.Dial(s, s.far.addr, h)
}

func (s *side) deliver() (moved bool) {
	if s.ducts.Transmit(); len(s.outbox) == 0 {
		return false
	}
	f := s.outbox[0]
	s.outbox = s.outbox[1:]
	s.far.Receive(s.far, s.addr, &f)
	return true
}

func settle(a, b *side) {
	for moved := true; moved; {
		moved = a.deliver()
		moved = b.deliver() || moved || a.ducts.Pending()
	}
}

type handler struct {
	channel.Channel
	open, ended bool
	cause       error
	wrote, got  []byte
	landed      []byte
}

func (h *handler) Opened()                   { h.open = true }
func (h *handler) Consume(b []byte) int      { h.got = append(h.got, b...); return len(b) }
func (h *handler) Writable()                 {}
func (h *handler) Waiting() bool             { return false }
func (h *handler) Down(cause error)          { h.ended, h.cause = true, cause }
func (h *handler) Landed(_, _ uint64, _ int) {}

func (h *handler) Landing(_, offset uint64, size int) ([]byte, channel.Landing) {
	if offset > uint64(len(h.landed)) || size > len(h.landed[offset:]) {
		return nil, channel.Discard
	}
	return h.landed[offset:][:size], channel.Direct
}

func (h *handler) write(b []byte) channel.Position {
	h.wrote = append(h.wrote, b...)
	return h.Commit(copy(h.Reserve(len(b)), b), channel.Now)
}

// Whatever the order of dials, closes and deliveries, a handler hears just one of the
// other side's, from its start, and the two sides end up agreeing.
func TestSuccessiveChannelsStayApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := twoSides()
		for serial := range 60 {
			s := rapid.SampledFrom([]*side{a, b}).Draw(t, "side")
			switch action := rapid.IntRange(0, 5).Draw(t, "action"); {
			case action == 0 && !s.live():
				s.dial()
			case action == 1 && s.live():
				s.last().ended = true
				s.last().Close(true)
			case action == 2 && s.live() && s.last().open:
				s.last().write([]byte{byte(serial)})
			default:
				s.deliver()
			}
		}
		settle(a, b)
		for _, s := range []*side{a, b} {
			for _, h := range s.handlers {
				if !slices.ContainsFunc(s.far.handlers, func(far *handler) bool { return bytes.HasPrefix(far.wrote, h.got) }) && h.got != nil {
					t.Fatalf("a handler got %v, which none wrote", h.got)
				}
			}
			if s.live() && (!s.last().open || !s.far.live() || !bytes.Equal(s.last().got, s.far.last().wrote)) {
				t.Fatalf("one side has a channel, open %v, that the other does not share", s.last().open)
			}
		}
	})
}

func opened() (a, b *side) {
	a, b = twoSides()
	a.dial()
	settle(a, b)
	return a, b
}

func TestAChannelKeepsToItsWindow(t *testing.T) {
	a, b := opened()
	data := bytes.Repeat([]byte("0123456"), 1<<20)
	b.last().landed = make([]byte, len(data))
	a.last().StartTransfer(1, data)
	for a.ducts.Pending() {
		a.ducts.Transmit()
	}
	if a.last().write([]byte("urgent")); a.last().Full() {
		t.Error("a transfer has held up a record")
	}
	var end channel.Position
	for range 1000 {
		end = a.last().write(make([]byte, 1000))
	}
	cost := 0
	for _, f := range a.outbox {
		cost += f.Cost()
	}
	if cost > stream.Window || cost < stream.Window-2000 || !a.last().Full() {
		t.Errorf("frames that cost %d are on their way", cost)
	}
	settle(a, b)
	b.Tick(0)
	b.Tick(b.Deadline())
	settle(a, b)
	if !bytes.Equal(b.last().landed, data) || !bytes.Equal(b.last().got, a.last().wrote) || a.last().Confirmed() < end {
		t.Errorf("%d of %d bytes of records have come, and %d of %d are confirmed", len(b.last().got), len(a.last().wrote), a.last().Confirmed(), end)
	}
}

func TestAFullTrunkHoldsFramesBack(t *testing.T) {
	a, b := opened()
	a.full = true
	a.last().write([]byte("later"))
	if settle(a, b); b.last().got != nil {
		t.Error("a frame went into a full trunk")
	}
	a.full = false
	a.Writable()
	if settle(a, b); string(b.last().got) != "later" {
		t.Errorf("got %q", b.last().got)
	}
}

func TestAFrozenPeerIsLostAndAnIdleOneIsNot(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		a, b := opened()
		for now := time.Duration(0); now < 2*timeout; now += 100 * time.Millisecond {
			if a.ducts.Tick(now); !frozen {
				b.Tick(now)
				settle(a, b)
			}
			if a.last().ended && now < timeout {
				t.Fatalf("the peer was lost after %v", now)
			}
		}
		if a.last().ended != frozen {
			t.Errorf("frozen is %v, and the cause %v", frozen, a.last().cause)
		}
	}
}

// FuzzFrame gives an open channel any valid frame.
func FuzzFrame(f *testing.F) {
	for kind := range uint8(8) {
		f.Add(kind, uint32(1<<31), make([]byte, 16+kind%2))
	}
	f.Fuzz(func(t *testing.T, kind uint8, ack uint32, payload []byte) {
		a, b := opened()
		end := a.last().write([]byte("one"))
		h := a.last()
		if frame := (stream.Frame{Kind: stream.Kind(kind), Ack: ack, Payload: payload}); frame.Valid() {
			a.Receive(a, b.addr, &frame)
		}
		if h.Confirmed() > end || a.Len() > 1 {
			t.Errorf("%d of %d are confirmed, on %d channels", h.Confirmed(), end, a.Len())
		}
	})
}
