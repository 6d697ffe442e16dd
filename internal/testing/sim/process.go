package sim

import (
	"errors"

	"github.com/xnic-net/xnic/proto/msg"
)

// A process is a program that does what a seed tells it, and writes down the results.
type process struct {
	*Node
	scenario *scenario
	host     *host

	steps    int
	actions  int      // that are still to come
	due      []func() // whose time has come
	sending  int      // sends and flushes that have not finished
	draining bool
	drainers [spaces]*task

	counter  counter
	loans    []func()         // each reads one and returns it
	returned [][]byte         // the buffers of finished accesses
	receives []*receipt       // in the order posted
	senders  map[int]*process // who has turned out to be behind each peer number
	warned   map[*host]bool   // a flush has said that a message to it may be missing
}

// A task is an operation that has been started.
type task struct {
	op       *msg.Op // nil once it has finished
	canceled bool
	expired  bool // which, unlike canceled, excuses no aborted message
}

func (s *scenario) start(h *host) {
	node := s.network.Start(h.addr, s.drawNode())
	p := &process{Node: node, scenario: s, host: h, senders: map[int]*process{}, warned: map[*host]bool{}}
	node.Program = p.run
	h.process = p
	s.processes = append(s.processes, p)
	for range s.random.IntN(pick(s, 8, 40, 80)) {
		p.later(p.act)
	}
}

// later has the process call f at some moment, or when it next runs after that.
func (p *process) later(f func()) {
	p.actions++
	p.scenario.at(0, func() {
		p.due = append(p.due, f)
		p.Poke()
	})
}

func (p *process) run() {
	p.steps++
	if p.steps == maxSteps {
		p.scenario.failf("livelock: %v has made %d steps: %+v", p.Addr, p.steps, p.Link.Stats)
	}
	for len(p.due) > 0 {
		f := p.due[0]
		p.due = p.due[1:]
		p.actions--
		if !p.closing {
			f()
		}
	}
	for p.collect(); p.draining && !p.closing && p.postDrainers(); {
		p.collect()
	}
	if p.scenario.network.chance(0.7) {
		p.Uncork()
	}
	if stats := p.Messages.Stats(); overCap(&stats, &p.config.Limits) {
		p.scenario.failf("%v is over its cap of %d bytes: %+v", p.Addr, p.config.Limits.Unexpected, stats)
	}
}

// overCap reports whether an engine holds more than its limits allow.
func overCap(s *msg.Stats, limits *msg.Limits) bool {
	return s.UnexpectedBytes+s.PromisedBytes-min(s.DepartedBytes, limits.Departed) > limits.Unexpected
}

func (p *process) begin(op *msg.Op, finish func(msg.Status, error)) *task {
	t := &task{op: op}
	p.notify(op, func(status msg.Status, err error) {
		t.op = nil
		finish(status, err)
	})
	return t
}

// mayCancel has the process cancel a task at some moment, now and then.
func (p *process) mayCancel(t *task) {
	if p.draining || !p.scenario.network.chance(0.12) {
		return
	}
	p.later(func() {
		if t.op != nil {
			t.canceled = true
			p.Messages.Cancel(t.op)
			if !t.op.Done() {
				p.scenario.failf("%v: an operation is pending after Cancel", p.Addr)
			}
			p.collect()
		}
	})
}

func (p *process) act() {
	s := p.scenario
	other := pick(s, s.hosts...)
	if other == p.host {
		other = pick(s, s.hosts...)
	}
	switch n := s.random.IntN(26); {
	case n < 8:
		for range pick(s, 1, 1, 1, 12) {
			p.mayCancel(p.send(other, s.random.Uint64N(4), s.random.Uint32N(spaces)))
		}
	case n < 10:
		p.receiveUntilExpiry(p.drawMatch(other))
	case n < 15:
		p.mayCancel(p.receive(p.drawMatch(other)))
	case n < 16:
		p.probe(p.drawMatch(other))
	case n < 17:
		p.mayCancel(p.claim(p.drawMatch(other)))
	case n < 19:
		p.call(other)
	case n < 21:
		p.mayCancel(p.receiveLoan(p.drawMatch(other)))
	case n < 23:
		p.access(other)
	case n < 25:
		p.addRemotely(other)
	default:
		p.flush(other)
	}
}

func (p *process) drawMatch(other *host) msg.Match {
	s := p.scenario
	m := msg.Match{Peer: msg.AnyPeer, Tag: s.random.Uint64N(4), Ignore: pick[uint64](s, 0, 0, 1, 2), Space: s.random.Uint32N(spaces)}
	if pick(s, true, false) {
		m.Peer = p.PeerAt(other.addr)
	}
	if s.network.chance(0.2) {
		m.Tag = msg.AnyTag
	}
	return m
}

func (p *process) postDrainers() (posted bool) {
	for space, t := range p.drainers {
		if t == nil || t.op == nil {
			p.drainers[space] = p.claim(anything(uint32(space)))
			posted = true
		}
	}
	return posted
}

func (p *process) flush(to *host) { p.watchFlush(p.Messages.Flush(p.PeerAt(to.addr))) }

func (p *process) flushAll() {
	if !p.Ended() && !p.closing {
		for _, op := range p.Messages.FlushAll() {
			p.watchFlush(op)
		}
	}
}

func (p *process) watchFlush(op *msg.Op) {
	p.sending++
	before := len(p.scenario.entries)
	p.begin(op, func(status msg.Status, err error) {
		p.sending--
		to := p.hostOf(status.Peer)
		if err == nil {
			p.checkFlushed(status.Peer, before)
			return
		}
		p.warned[to] = true
		if !errors.Is(err, msg.ErrAborted) {
			p.excuse("flush", to, false, err)
		}
	})
}

func (p *process) hostOf(peer int) *host {
	for _, h := range p.scenario.hosts {
		if h.isAt(p.Messages.Addr(peer)) {
			return h
		}
	}
	return nil
}

// excuse checks that the scenario has given cause for an error.
func (p *process) excuse(what string, other *host, canceled bool, err error) {
	var cause string
	switch gone := other != nil && other.unreliable; {
	case errors.Is(err, msg.ErrCanceled) && canceled:
		cause = "canceled"
	case errors.Is(err, msg.ErrClosed) && p.closing:
		cause = "closed"
	case errors.Is(err, msg.ErrPeerLost) && gone:
		cause = "peer lost"
	case errors.Is(err, msg.ErrPeerClosed) && gone:
		cause = "peer closed"
	case (errors.Is(err, msg.ErrPeerClosed) || errors.Is(err, msg.ErrPeerLost)) && p.closing:
		cause = "closed" // everybody is closing
	default:
		p.scenario.failf("%v: %s failed for no reason: %v", p.Addr, what, err)
	}
	p.scenario.tally[cause]++
}
