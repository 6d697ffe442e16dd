package msg

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/atomics"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A victim is an engine with an honest peer, which is itself, and one that holds the
// key and says whatever the test likes.
type victim struct {
	*Engine
	t          *testing.T
	liar, self *Peer
	toLiar     *channel.Pipe
	loop       *channel.Pipe
	ops        []*Op
	arena      []byte // every buffer lies in it, between guards
	used       int
	guards     [][]byte
	handles    []Handle
}

const (
	victimCap = 4096
	guardByte = 0x5a
)

// deaf takes whatever is sent to the liar.
type deaf struct{ channel.Handler }

func (deaf) Consume(b []byte) int { return len(b) }

func (deaf) Landing(uint64, uint64, int) ([]byte, channel.Landing) { return nil, channel.Discard }

func newVictim(t *testing.T) *victim {
	limits := DefaultLimits()
	limits.Unexpected = victimCap / 2
	limits.Message = 1 << 20
	limits.Envelopes = 4
	limits.Departed = victimCap / 2
	v := &victim{Engine: newTestEngine(limits), t: t, arena: bytes.Repeat([]byte{guardByte}, 1<<16)}
	v.toLiar = &channel.Pipe{Far: deaf{}, Record: testRecord, Room: 4 * testRecord, Burst: 64}
	v.loop = &channel.Pipe{Record: testRecord, Room: 4 * testRecord, Burst: 64}
	v.liar = v.AddPeer(earlyPipe{v.toLiar}, "liar")
	v.self = v.AddPeer(v.loop, "self")
	v.toLiar.Near = v.liar
	v.loop.Near = v.self
	v.loop.Far = v.self
	v.liar.Opened()
	v.self.Opened()
	writable, readable := v.buffer(304), v.buffer(304)
	v.guards = append(v.guards, readable)
	for i, memory := range [][]byte{writable, readable} {
		h, _ := v.Register(memory, Read|Write>>i&Write, 1)
		v.handles = append(v.handles, h)
	}
	return v
}

func (v *victim) buffer(size int) []byte {
	const guard = 16
	if v.used+size+2*guard > len(v.arena) {
		return nil
	}
	v.guards = append(v.guards, v.arena[v.used:][:guard], v.arena[v.used+guard+size:][:guard])
	buf := v.arena[v.used+guard:][:size]
	v.used += (size + 2*guard + 7) &^ 7
	return buf
}

func (v *victim) hear(r wire.Record) {
	var b [1024]byte
	v.liar.Consume(b[:r.Put(b[:])])
}

// A script reads a test's choices from bytes, and zeros when those run out.
type script []byte

func (s *script) next(n int) int {
	if len(*s) == 0 {
		return 0
	}
	b := (*s)[0]
	*s = (*s)[1:]
	return int(b) % n
}

var sizes = []int{0, 1, 8, 64, testRecord - wire.ShortOverhead, 150, 300, 304}

// word favours the numbers that mean something: sizes, names, and the edges of the type.
func (s *script) word() uint64 {
	switch n := uint64(s.next(256)); n % 4 {
	case 0:
		return uint64(sizes[n/4%8])
	case 1:
		return (1+n/32%2)<<32 | n/4%8
	case 2:
		return n / 4 % 4
	default:
		return []uint64{256, victimCap, 1 << 20, math.MaxInt64, 1 << 63, math.MaxUint64 - 7, math.MaxUint64, 305}[n/4%8]
	}
}

func (v *victim) lie(s *script) {
	r := wire.Record{Kind: wire.RecordKind(1 + s.next(int(wire.RecordDecline)+2))}
	if r.Kind > wire.RecordDecline { // The kinds of the services lie between.
		r.Kind += wire.RecordOffer - wire.RecordDecline - 1
	}
	for i := range r.Words[:(r.HeadLen()-wire.RecordHeaderLen)/8] {
		r.Words[i] = s.word()
	}
	switch r.Kind {
	case wire.RecordPut, wire.RecordGet, wire.RecordFetchAdd, wire.RecordSwap:
		r.Words[1], r.Words[2] = v.handles[s.next(2)].split()
	case wire.RecordAtomic:
		r.Words[1], r.Words[2] = v.handles[s.next(2)].split()
		o := atomics.Operation{Op: atomics.Op(s.next(20)), Type: atomics.Type(s.next(13)), Count: uint16(s.next(20)), Fetch: s.next(2) == 0}
		r.Words[4] = o.Word()
		if o.Valid() {
			r.Payload = pattern(1, o.OperandsSize()+s.next(8)/7)
		}
	case wire.RecordBye, wire.RecordOpen:
		if s.next(8) != 0 {
			return // they would end most scripts early
		}
	}
	switch r.Kind {
	case wire.RecordShort, wire.RecordEager, wire.RecordMore, wire.RecordPayload, wire.RecordPush, wire.RecordPut, wire.RecordResult:
		r.Payload = make([]byte, sizes[s.next(len(sizes))])
	}
	v.hear(r)
}

func (v *victim) land(s *script) {
	name, offset, size := s.word(), s.word(), 1+sizes[s.next(len(sizes))]
	if v.liar.gone != nil {
		return
	}
	if place, verdict := v.liar.Landing(name, offset, size); verdict == channel.Direct || verdict == channel.Verified {
		clear(place[:size])
		v.liar.Landed(name, offset, size)
	}
}

func (v *victim) act(s *script) {
	peer, buf := v.liar.number, v.buffer(sizes[s.next(len(sizes))])
	want, at := Match{Peer: peer, Tag: AnyTag}, Remote{Peer: peer}
	var op *Op
	switch s.next(10) {
	case 0:
		v.guards = append(v.guards, buf)
		op = v.Send(Envelope{Peer: peer}, buf)
	case 1, 2:
		op = v.Recv(want, buf)
	case 3:
		op = v.Claim(want)
	case 4:
		op = v.RecvClaimed(Claim(s.word()), buf)
	case 5:
		op = v.RecvLoan(want)
	case 6:
		v.guards = append(v.guards, buf)
		op = v.Put(at, buf)
	case 7:
		op = v.Get(at, buf)
	case 8:
		op = v.FetchAdd(at, 1)
	default:
		op = v.Flush(peer)
	}
	v.ops = append(v.ops, op)
}

func (v *victim) play(s script) {
	v.hear(wire.Record{Kind: wire.RecordOpen, Words: [wire.MaxWords]uint64{s.word() | 256, s.word() % victimCap}})
	for len(s) > 0 {
		switch n := s.next(16); {
		case n < 8:
			v.lie(&s)
		case n < 10:
			v.land(&s)
		case n < 13:
			v.act(&s)
		case n < 14 && len(v.ops) > 0:
			v.Cancel(v.ops[s.next(len(v.ops))])
		case n < 15:
			v.toLiar.Deliver()
			outwaitOffers(v.Engine)
		case s.next(4) == 0:
			_ = v.Deregister(v.handles[s.next(2)]) // the second time it is an error
		}
		if stats := v.Stats(); stats.UnexpectedBytes+stats.PromisedBytes > victimCap || stats.PromisedBytes < 0 || v.store.cells.Out*256 > victimCap {
			v.t.Fatalf("the pool has %d cells and %+v", v.store.cells.Out, stats)
		}
	}
	v.audit()
}

func (v *victim) settleLoop() {
	for v.loop.Pending() {
		v.loop.Deliver()
	}
}

// audit checks that the liar has harmed nobody else, and leaves nothing behind.
func (v *victim) audit() {
	got := make([]byte, 150)
	send, recv := v.Send(Envelope{Peer: v.self.number}, pattern(1, 150)), v.Recv(Match{Peer: v.self.number}, got)
	v.settleLoop()
	if !send.Done() || !recv.Done() || !bytes.Equal(got, pattern(1, 150)) {
		v.t.Errorf("the honest peer's message is stuck or damaged: %v, %v", send.err, recv.err)
	}
	if err := v.Evict(v.liar.number); err != nil {
		v.t.Error(err)
	}
	for _, op := range append(v.ops, send, recv) {
		if !op.Done() {
			v.t.Fatalf("an operation of kind %d outlives its peer", op.kind)
		}
		v.Abandon(op)
	}
	v.Shutdown()
	v.settleLoop()
	if holdings(v.Engine) != [9]int{} {
		v.t.Errorf("the engine still holds %v", holdings(v.Engine))
	}
	for _, guard := range v.guards {
		if bytes.Count(guard, []byte{guardByte}) != len(guard) {
			v.t.Fatal("memory has been written that was not the liar's to write")
		}
	}
}

func FuzzLyingPeer(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 8 {
		seed := make([]byte, 200)
		_, _ = random.Read(seed)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s []byte) { newVictim(t).play(s) })
}

// FuzzConsume is the same for bytes that need not be records.
func FuzzConsume(f *testing.F) {
	f.Add([]byte{byte(wire.RecordShort), 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 'x', byte(wire.RecordRecall), 0, 0})
	f.Fuzz(func(t *testing.T, b []byte) {
		v := newVictim(t)
		v.hear(wire.Record{Kind: wire.RecordOpen})
		if n := v.liar.Consume(b); n < 0 || n > len(b) {
			t.Fatalf("%d of %d bytes were consumed", n, len(b))
		}
		v.audit()
	})
}

func TestRandomLies(t *testing.T) {
	random, caught := rand.NewChaCha8([32]byte{1}), map[violation]int{}
	for range 20_000 {
		s := make([]byte, 120)
		_, _ = random.Read(s)
		v := newVictim(t)
		v.play(s)
		if t.Failed() {
			t.Fatalf("script %x", s)
		}
		var fault violation
		if errors.As(v.liar.gone, &fault) {
			caught[fault]++
		}
	}
	t.Log(caught)
	if len(caught) < 12 {
		t.Errorf("the scripts have reached only %d kinds of violation", len(caught))
	}
}

func TestALiarIsNamedAndLost(t *testing.T) {
	v := newVictim(t)
	v.hear(wire.Record{Kind: wire.RecordOpen})
	op := v.Recv(Match{Peer: v.liar.number, Tag: 7}, nil)
	v.hear(wire.Record{Kind: wire.RecordEager, Words: [wire.MaxWords]uint64{1, victimCap}})
	if _, err := op.Result(); !errors.Is(err, ErrPeerLost) || !strings.Contains(err.Error(), "(liar): it broke the protocol: a message without credit") {
		t.Errorf("the receive ends with %v", err)
	}
}
