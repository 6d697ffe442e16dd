package hwtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	soakVariable = "XNIC_HWTEST_SOAK_MESSAGES"
	// An end keeps soakDepth sends and as many receives in flight, and renews them
	// soakBatch at a time. Memory is measured after each phase.
	soakDepth, soakBatch, soakPhase = 8192, 512, 64 * 8192
)

// A slot holds one send and one receive, of sizes in a range of its own.
type slot struct {
	least, most int
	out, in     []byte
	send, recv  xnic.Request
}

func newSlots(info xnic.Info) []slot {
	slots := make([]slot, soakDepth)
	for i := range slots {
		s := &slots[i]
		switch {
		case i%4096 == 1000:
			s.least = info.EagerLimit + 1
			s.most = 3 * info.EagerLimit
		case i%1024 == 300:
			s.least = info.ShortLimit + 1
			s.most = info.EagerLimit
		case i%128 == 0:
			s.most = info.ShortLimit
		default:
			s.most = 48
		}
		s.out, s.in = make([]byte, s.most), make([]byte, s.most)
	}
	return slots
}

func (s *slot) size(tag uint64) int { return s.least + int(word(tag, 0)%uint64(s.most-s.least+1)) }

// start takes any tag, so that a message out of order or repeated shows.
func (s *slot) start(a *agent, peer int, tag uint64) {
	data := s.out[:s.size(tag)]
	fill(data, tag)
	s.recv = a.StartRecv(peer, xnic.AnyTag, s.in)
	s.send = a.StartSend(peer, tag, data)
}

func (s *slot) finish(ctx context.Context, tag uint64) error {
	status, err := s.recv.Wait(ctx)
	if err == nil {
		_, err = s.send.Wait(ctx)
	}
	if err != nil {
		return fmt.Errorf("message %d: %w", tag, err)
	}
	return verify(status, s.in, tag, s.size(tag))
}

// A phase is soakPhase messages each way.
type phase struct {
	Peer     int
	FirstTag uint64
}

var runPhase = newRole("runPhase", func(a *agent, l phase) (none, error) {
	slots := newSlots(a.Info())
	for next := uint64(0); next < soakPhase+soakDepth; next += soakBatch {
		batch := slots[next%soakDepth:][:soakBatch]
		for i := 0; i < soakBatch && next >= soakDepth; i++ {
			if err := batch[i].finish(a.ctx, l.FirstTag+next-soakDepth+uint64(i)); err != nil {
				return none{}, err
			}
		}
		for i := 0; i < soakBatch && next < soakPhase; i++ {
			batch[i].start(a, l.Peer, l.FirstTag+next+uint64(i))
		}
	}
	return none{}, nil
})

// injectFaults goes through rates of loss, pauses an end at each, and then flaps a link.
func injectFaults(l *lab.Lab, ends [2]*end, random *rand.Rand) (err error) {
	upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
	for _, most := range []float64{0, 0.001, 0.01, 0.05} {
		err = errors.Join(err, l.SetLoss(most*(1+random.Float64())/2))
		time.Sleep(200*time.Millisecond + upTo(400*time.Millisecond))
		err = errors.Join(err, ends[random.IntN(2)].pause(upTo(100*time.Millisecond)))
	}
	return errors.Join(err, unplug(l.Hosts[random.IntN(2)], upTo(100*time.Millisecond)))
}

// keepInjectingFaults repeats injectFaults until the test ends, and counts the rounds.
func keepInjectingFaults(t *testing.T, l *lab.Lab, ends [2]*end) *atomic.Int64 {
	rounds := new(atomic.Int64)
	failure := make(chan error)
	go func() {
		var err error
		for random := rand.New(rand.NewPCG(1, 1)); t.Context().Err() == nil; rounds.Add(1) {
			err = cmp.Or(err, injectFaults(l, ends, random))
		}
		failure <- err
	}()
	t.Cleanup(func() { check(t, <-failure) })
	return rounds
}

func TestSoak(t *testing.T) {
	const spareHeap = 16 << 20 // pools grow until the worst stall has been seen
	wanted, err := strconv.ParseUint(cmp.Or(os.Getenv(soakVariable), "3000000"), 10, 64)
	check(t, err)
	l, a, b := bridgedPair(t, overXDP, overXDP)
	ends := [2]*end{a, b}
	began := time.Now()
	rounds := keepInjectingFaults(t, l, ends)
	var eachWay uint64
	var first, last [2]resources
	for ; 2*eachWay < wanted || rounds.Load() == 0; eachWay += soakPhase {
		both(t, runPhase.start(a.process, phase{Peer: a.peer, FirstTag: eachWay}),
			runPhase.start(b.process, phase{Peer: b.peer, FirstTag: eachWay}))
		for i, e := range ends {
			last[i] = readResources.must(e.process, none{})
			first[i] = cmp.Or(first[i], last[i])
			if last[i].Heap > first[i].Heap+spareHeap {
				t.Fatalf("after %d messages %s has gone from %+v to %+v", 2*eachWay, e.info.Addr, first[i], last[i])
			}
		}
	}
	t.Logf("%d messages in %v, through %d rounds of faults", 2*eachWay, time.Since(began).Round(time.Millisecond), rounds.Load())
	for i, e := range ends {
		t.Logf("%s: the heap went from %d to %d KiB; %+v", e.info.Addr, first[i].Heap>>10, last[i].Heap>>10, e.stats())
		e.wantSoaked(eachWay)
	}
}

func (e *end) wantSoaked(messages uint64) {
	e.t.Helper()
	e.wantCarriedBy(xnic.DeviceXDP)
	s := e.stats()
	m := s.Messages
	if m.ShortReceived+m.EagerReceived+m.RendezvousReceived != messages ||
		min(m.ShortReceived, m.EagerReceived, m.RendezvousReceived) == 0 {
		e.t.Errorf("want %d messages received, some of each class", messages)
	}
	if s.Link.Resent == 0 || m.Queued+m.UnexpectedBytes > 0 {
		e.t.Error("want some packets resent, and no message left over")
	}
}
