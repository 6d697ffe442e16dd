package links_test

import (
	"container/heap"
	"math/rand/v2"
	"slices"

	"github.com/xnic-net/xnic/internal/tool/model/links"
)

// The simulator follows single packets from event to event, and uses none of the equations.

type event struct {
	at     float64
	happen func()
}

type agenda []event

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)        { *a = append(*a, e.(event)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

type simulator struct {
	agenda agenda
	now    float64
	random *rand.Rand
	bits   float64 // of a packet

	enter    func(born float64)
	arrivals []float64
	latency  float64 // of all packets together
	dropped  int
}

func newSimulator(p links.Path) *simulator {
	s := &simulator{random: rand.New(rand.NewPCG(1, 2)), bits: 8 * float64(p.Packet)}
	s.enter = func(born float64) {
		s.arrivals = append(s.arrivals, s.now)
		s.latency += s.now - born
	}
	return s
}

func (s *simulator) after(delay float64, happen func()) {
	heap.Push(&s.agenda, event{s.now + delay, happen})
}

// offer sends packets with the given gaps between them, and runs until nothing moves.
func (s *simulator) offer(packets int, gap func() float64) {
	var send func()
	send = func() {
		s.enter(s.now)
		packets--
		if packets > 0 {
			s.after(gap(), send)
		}
	}
	for send(); len(s.agenda) > 0; {
		e := heap.Pop(&s.agenda).(event)
		s.now = e.at
		e.happen()
	}
}

// throughput leaves out the time that the path takes to fill.
func (s *simulator) throughput() float64 {
	return s.bits * float64(len(s.arrivals)-1) / (s.arrivals[len(s.arrivals)-1] - s.arrivals[0])
}

// A queue is a link without noise. It drops what does not fit.
type queue struct {
	packets []float64
	room    int     // in packets; 0 is no bound
	stall   float64 // how long it stops at its tenth packet
	sent    int
}

func (s *simulator) wireQueues(p links.Path) []queue {
	queues := make([]queue, len(p.Links))
	for i, l := range slices.Backward(p.Links) {
		q := &queues[i]
		next := s.enter
		var transmit func()
		transmit = func() {
			took := s.bits / float64(l.Rate)
			q.sent++
			if q.sent == 10 {
				took += q.stall
			}
			s.after(took, func() {
				born := q.packets[0]
				s.after(float64(l.Delay), func() { next(born) })
				q.packets = q.packets[1:]
				if len(q.packets) > 0 {
					transmit()
				}
			})
		}
		s.enter = func(born float64) {
			if q.room > 0 && len(q.packets) == q.room {
				s.dropped++
				return
			}
			q.packets = append(q.packets, born)
			if len(q.packets) == 1 {
				transmit()
			}
		}
	}
	return queues
}

// A resender is a noisy link. Its far end reports each corrupted packet, and passes the
// others on in order.
type resender struct {
	*simulator
	link    links.Link
	goBack  bool
	next    func(born float64)
	toError float64 // bits until the next one is flipped

	received []bool // by sequence number, for all packets given to the link
	fresh    int    // the next to send, after those in again
	again    []int
	round    int // how often the sender has gone back
	busy     bool
	expected int
}

func (s *simulator) wireResenders(hops []links.Link, goBack bool) {
	for _, l := range slices.Backward(hops) {
		r := &resender{simulator: s, link: l, goBack: goBack, next: s.enter, toError: s.random.ExpFloat64() / l.BitErrorRate}
		s.enter = func(float64) {
			r.received = append(r.received, false)
			r.transmit()
		}
	}
}

func (r *resender) transmit() {
	sequence := r.fresh
	round := r.round
	switch {
	case r.busy:
		return
	case len(r.again) > 0:
		sequence = r.again[0]
		r.again = r.again[1:]
	case r.fresh < len(r.received):
		r.fresh++
	default:
		return
	}
	r.busy = true
	intact := true
	for r.toError -= r.bits; r.toError < 0; r.toError += r.random.ExpFloat64() / r.link.BitErrorRate {
		intact = false
	}
	r.after(r.bits/float64(r.link.Rate), func() {
		r.after(float64(r.link.Delay), func() { r.receive(sequence, round, intact) })
		r.busy = false
		r.transmit()
	})
}

func (r *resender) receive(sequence, round int, intact bool) {
	if !intact {
		r.after(float64(r.link.Delay), func() { r.recover(sequence, round) })
		return
	}
	r.received[sequence] = !r.goBack || sequence == r.expected
	for ; r.expected < len(r.received) && r.received[r.expected]; r.expected++ {
		r.next(r.now)
	}
}

func (r *resender) recover(sequence, round int) {
	if !r.goBack {
		r.again = append(r.again, sequence)
	} else if round == r.round {
		r.fresh = sequence
		r.round = round + 1
	}
	r.transmit()
}
