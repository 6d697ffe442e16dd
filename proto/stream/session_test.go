package stream_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/stream"
)

// A side is an endpoint, and the connection on which its frames wait for the test to deliver them.
type side struct {
	*stream.Session
	mux      stream.Mux
	channels stream.Set
	far      *side
	outbox   []sentFrame
	full     bool
	room     stream.Room
	handlers []*handler
}

type sentFrame struct {
	id stream.ID
	stream.Frame
	block stream.Block // if its size is not zero, Payload holds its bytes
}

const timeout = 8 * time.Second

// id names the one stream that a test uses.
var id = stream.ID{Number: 1}

func newSide(seed byte) *side {
	random := rand.NewChaCha8([32]byte{seed})
	s := &side{room: stream.RoomNone, channels: stream.Set{PeerTimeout: timeout}}
	s.mux = stream.Mux{Channels: &s.channels, MaxRecord: 1000, Random: func(b []byte) { _, _ = random.Read(b) }}
	s.Session = s.mux.NewSession(s)
	return s
}

func twoSides() (a, b *side) {
	a = newSide(0)
	b = newSide(1)
	a.far = b
	b.far = a
	return a, b
}

func (s *side) Accept(_ stream.ID, ch channel.Channel) channel.Handler { return s.attach(ch) }

func (s *side) Full() bool { return s.full }

func (s *side) Send(id stream.ID, f *stream.Frame, _ channel.Urgency) {
	frame := stream.Frame{Kind: f.Kind, Ack: f.Ack, Payload: slices.Clone(f.Payload)}
	s.outbox = append(s.outbox, sentFrame{id: id, Frame: frame})
}

func (s *side) BlockRoom(stream.ID) stream.Room { return s.room }

func (s *side) SendBlock(id stream.ID, b stream.Block, data []byte) {
	s.outbox = append(s.outbox, sentFrame{id: id, Frame: stream.Frame{Payload: slices.Clone(data)}, block: b})
}

func (s *side) attach(ch channel.Channel) *handler {
	s.handlers = append(s.handlers, &handler{Channel: ch})
	return s.last()
}

func (s *side) last() *handler { return s.handlers[len(s.handlers)-1] }

func (s *side) live() bool { return len(s.handlers) > 0 && !s.last().ended }

func (s *side) dial(id stream.ID) {
	h := s.attach(nil)
	h.Channel = s.Dial(id, h)
}

func (s *side) deliver() (moved bool) {
	s.channels.Transmit()
	if len(s.outbox) == 0 {
		return false
	}
	f := s.outbox[0]
	s.outbox = s.outbox[1:]
	if f.block.Size > 0 {
		s.far.ReceiveBlock(f.id, f.block, f.Payload)
	} else {
		s.far.Receive(f.id, &f.Frame)
	}
	return true
}

func settle(a, b *side) {
	for moved := true; moved; {
		moved = a.deliver()
		moved = b.deliver() || moved || a.channels.Pending()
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
func (h *handler) Writable()                 {}
func (h *handler) Waiting() bool             { return false }
func (h *handler) Landed(_, _ uint64, _ int) {}

func (h *handler) Consume(b []byte) int {
	h.got = append(h.got, b...)
	return len(b)
}

func (h *handler) Down(cause error) {
	h.ended = true
	h.cause = cause
}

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

// Whatever the order of dials, closes and deliveries, a handler receives from just one of the
// other side's, from its start, and the two sides end up agreeing.
func TestSuccessiveChannelsStayApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := twoSides()
		for serial := range 60 {
			s := rapid.SampledFrom([]*side{a, b}).Draw(t, "side")
			switch action := rapid.IntRange(0, 5).Draw(t, "action"); {
			case action == 0 && !s.live():
				s.dial(id)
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
				wroteIt := func(far *handler) bool { return bytes.HasPrefix(far.wrote, h.got) }
				if !slices.ContainsFunc(s.far.handlers, wroteIt) && h.got != nil {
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
	a.dial(id)
	settle(a, b)
	return a, b
}

func TestAChannelKeepsToItsWindow(t *testing.T) {
	a, b := opened()
	data := bytes.Repeat([]byte("0123456"), 1<<20)
	b.last().landed = make([]byte, len(data))
	a.last().StartTransfer(1, data)
	for a.channels.Pending() {
		a.channels.Transmit()
	}
	a.last().write([]byte("urgent"))
	if a.last().Full() {
		t.Error("a transfer has held up a record")
	}
	var end channel.Position
	for range 1000 {
		end = a.last().write(make([]byte, 1000))
	}
	cost := 0
	for _, f := range a.outbox {
		cost += stream.FrameCost + len(f.Payload)
	}
	if cost > stream.Window || cost < stream.Window-2000 || !a.last().Full() {
		t.Errorf("frames that cost %d are on their way", cost)
	}
	settle(a, b)
	b.mux.Tick(0)
	b.mux.Tick(b.mux.Deadline())
	settle(a, b)
	if !bytes.Equal(b.last().landed, data) || !bytes.Equal(b.last().got, a.last().wrote) || a.last().Confirmed() < end {
		t.Errorf("%d of %d bytes of records have come, and %d of %d are confirmed",
			len(b.last().got), len(a.last().wrote), a.last().Confirmed(), end)
	}
}

func TestAStreamKeepsToItsWindowOfBlocks(t *testing.T) {
	a, b := opened()
	a.room = stream.RoomNow
	data := bytes.Repeat([]byte("0123456"), 1<<20)
	b.last().landed = make([]byte, len(data))
	a.last().StartTransfer(1, data)
	for a.channels.Pending() {
		a.channels.Transmit()
	}
	end := a.last().write([]byte("urgent"))
	if len(a.outbox) != stream.BlockWindow+1 {
		t.Fatalf("%d blocks and frames are on their way", len(a.outbox))
	}
	slices.Reverse(a.outbox)
	a.deliver()
	b.last().write([]byte("answer"))
	b.deliver()
	if a.last().Confirmed() != end {
		t.Error("a record that has overtaken the blocks is not confirmed")
	}
	settle(a, b)
	if !bytes.Equal(b.last().landed, data) {
		t.Error("the transfer is not whole")
	}
}

func TestATransferGoesOnWhateverRoomItFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := opened()
		data := bytes.Repeat([]byte("0123456"), rapid.IntRange(1, 200_000).Draw(t, "size"))
		b.last().landed = make([]byte, len(data))
		a.last().StartTransfer(1, data)
		for range 20 {
			a.room = stream.Room(rapid.IntRange(0, 2).Draw(t, "room"))
			a.mux.Writable()
			a.deliver()
		}
		a.room = stream.RoomNow
		a.mux.Writable()
		settle(a, b)
		if !bytes.Equal(b.last().landed, data) {
			t.Fatal("the transfer is not whole")
		}
	})
}

func TestHeldRecordsShareFramesAndKeepTheirPositions(t *testing.T) {
	a, b := opened()
	first := a.last()
	a.dial(stream.ID{Number: 2})
	settle(a, b)
	var ends [2]channel.Position
	for i := range 50_000 {
		which := i / 10_000 % 2
		h := []*handler{first, a.last()}[which]
		record := []byte{byte(i), byte(i >> 8), 2, 3, 4, 5, 6, 7, 8, 9}
		h.wrote = append(h.wrote, record...)
		ends[which] = h.Commit(copy(h.Reserve(len(record)), record), channel.Soon)
	}
	if len(a.outbox) > 50 || !first.Full() {
		t.Errorf("the records have made %d frames, or have not filled the window", len(a.outbox))
	}
	for now := time.Duration(0); now < time.Second; now += 100 * time.Millisecond {
		a.mux.Tick(now)
		b.mux.Tick(now)
		settle(a, b)
	}
	for i, h := range a.handlers {
		if !bytes.Equal(b.handlers[i].got, h.wrote) || h.Confirmed() != ends[i] {
			t.Errorf("%d of %d bytes have come, and %d of %d are confirmed", len(b.handlers[i].got), len(h.wrote), h.Confirmed(), ends[i])
		}
	}
}

func TestAStalledStreamHoldsUpNoOther(t *testing.T) {
	a, b := opened()
	stalled := a.last()
	a.dial(stream.ID{Number: 2})
	settle(a, b)
	for !stalled.Full() {
		stalled.write(make([]byte, 1000))
	}
	a.outbox = nil // the stalled stream's frames are never consumed
	a.last().write([]byte("other"))
	settle(a, b)
	if string(b.last().got) != "other" || !stalled.Full() {
		t.Errorf("the other stream has delivered %q", b.last().got)
	}
}

func TestAFullConnectionHoldsFramesBack(t *testing.T) {
	a, b := opened()
	a.full = true
	a.last().write([]byte("later"))
	settle(a, b)
	if b.last().got != nil {
		t.Error("a frame went into a full connection")
	}
	a.full = false
	a.mux.Writable()
	settle(a, b)
	if string(b.last().got) != "later" {
		t.Errorf("got %q", b.last().got)
	}
}

func TestAFrozenPeerIsLostAndAnIdleOneIsNot(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		a, b := opened()
		for now := time.Duration(0); now < 2*timeout; now += 100 * time.Millisecond {
			a.channels.Tick(now)
			if !frozen {
				b.mux.Tick(now)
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
	for kind := range uint8(10) {
		f.Add(kind, uint32(1<<31), make([]byte, 16+kind%2))
	}
	f.Fuzz(func(t *testing.T, kind uint8, ack uint32, payload []byte) {
		a, _ := opened()
		end := a.last().write([]byte("one"))
		h := a.last()
		if frame := (stream.Frame{Kind: stream.Kind(kind), Ack: ack, Payload: payload}); frame.Valid() {
			a.Receive(id, &frame)
		}
		if h.Confirmed() > end || a.mux.Len() > 1 {
			t.Errorf("%d of %d are confirmed, on %d channels", h.Confirmed(), end, a.mux.Len())
		}
	})
}
