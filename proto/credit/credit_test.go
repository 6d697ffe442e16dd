package credit

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// A pair is both sides of one peer's credit, joined with no delay.
type pair struct {
	Receiver
	sender   Sender
	recalled bool
}

func (p *pair) SendCredit(amount int, occasion uint64, envelopes int) {
	p.sender.Add(uint64(amount), occasion, uint64(envelopes))
}

func (p *pair) SendRecall() { p.recalled = true }

func newPool(bytes int) *Pool {
	pool := new(Pool)
	pool.Init(Limits{Bytes: bytes, Departed: bytes, Envelopes: 1 << 21})
	return pool
}

func join(pool *Pool) *pair {
	p := new(pair)
	p.Init(pool, p)
	p.sender.Add(uint64(p.Open()), wire.CreditUnasked, 0)
	return p
}

// fill sends messages that nobody receives, until the answer is dry.
func (p *pair) fill(t *testing.T) {
	const size = 8
	t.Helper()
	for !p.sender.Dry() {
		if !p.sender.Pay(size) {
			p.OnWant(uint64(Charge(size)))
			continue
		}
		if !p.Debit(uint64(size)) {
			t.Fatal("the receiver knows nothing of credit that the sender has spent")
		}
		p.Store(Charge(size))
		p.Replenish()
	}
}

func TestCharge(t *testing.T) {
	for size, want := range map[int]int{0: 128, 8: 128, 9: 384, 256: 384, 257: 640} {
		if got := Charge(size); got != want {
			t.Errorf("%d bytes cost %d, want %d", size, got, want)
		}
	}
}

func TestOnePeerFillsThreeQuartersOfThePool(t *testing.T) {
	pool := newPool(8 << 20)
	p := join(pool)
	p.fill(t)
	if usage := pool.Usage(); usage.Stored != 6<<20 || !pool.AnyStarved() {
		t.Errorf("the pool holds %+v", usage)
	}
	p.Release(1 << 20)
	if p.sender.Dry() || !p.sender.Pay(8) {
		t.Error("the peer gets no credit when room comes free")
	}
}

func TestIdlePeersArePromisedAQuarterAndGiveItBack(t *testing.T) {
	pool := newPool(1 << 20)
	var idle []*pair
	for range 100 {
		idle = append(idle, join(pool))
	}
	if promised := pool.Usage().Promised; promised != 1<<18 {
		t.Fatalf("idle peers hold %d bytes", promised)
	}
	busy := join(pool)
	busy.fill(t)
	for _, p := range idle {
		if p.recalled && !p.OnReturn(uint64(p.sender.Surrender())) {
			t.Fatal("a return is refused")
		}
	}
	busy.fill(t)
	if usage := pool.Usage(); usage.Stored != 3<<18 {
		t.Errorf("the busy peer has not been given what the idle ones held: %+v", usage)
	}
}

func TestDepartedPeersTakeFromThePoolOnlyBeyondTheirAllowance(t *testing.T) {
	const size = 1 << 20
	pool := newPool(size)
	for _, wantFree := range []int{size, size/2 - 2*departedPeerCharge} {
		p := join(pool)
		p.fill(t)
		p.Close()
		if free := pool.free(); free != wantFree {
			t.Errorf("%d bytes are free, want %d: %+v", free, wantFree, pool.Usage())
		}
	}
}

func TestASenderAsksForCreditOnlyWhenItIsBusy(t *testing.T) {
	for gap, wantBusyAt := range map[time.Duration]int{time.Millisecond: askAfter, time.Second: 0} {
		var s Sender
		busyAt := 0
		for sent := 1; sent <= waitAfter && busyAt == 0; sent++ {
			if s.SentUnpaid(time.Duration(sent) * gap) {
				busyAt = sent
			}
		}
		if busyAt != wantBusyAt {
			t.Errorf("with a gap of %v it asks after %d messages, want %d", gap, busyAt, wantBusyAt)
		}
	}
}

func TestASenderStaysWithinTheEnvelopesThatItIsSureOf(t *testing.T) {
	pool := newPool(1)
	p := join(pool)
	for _, want := range []int{128, 4096} {
		if !p.sender.MaySendUnpaid(want-1, 0) || p.sender.MaySendUnpaid(want, 0) {
			t.Errorf("the limit is not %d", want)
		}
		p.fill(t)
	}
}

func TestAWaitingMessageGetsCreditThoughHalfThePoolIsPromised(t *testing.T) {
	pool := newPool(64 << 20)
	for i := range 2000 {
		p := join(pool)
		if !p.sender.Pay(12_000) {
			p.OnWant(uint64(Charge(12_000)))
			if !p.sender.Pay(12_000) {
				t.Fatalf("peer %d gets no credit from a pool that holds %+v", i, pool.Usage())
			}
		}
		p.Debit(12_000)
		p.Store(Charge(12_000))
	}
}

func TestAClosingPeerGetsRoomAmongTheDeparted(t *testing.T) {
	const size = 1 << 20
	pool := newPool(size)
	p := join(pool)
	p.fill(t)
	p.OnLeave(size)
	if p.sender.Pay(8) {
		t.Fatal("the peer has room beyond the allowance")
	}
	p.OnLeave(uint64(Charge(8)))
	if !p.sender.Pay(8) || pool.free() != size {
		t.Errorf("the peer has no credit, or still takes from the pool: %+v", pool.Usage())
	}
}
