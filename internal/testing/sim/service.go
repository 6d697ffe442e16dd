package sim

import (
	"math/rand/v2"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
)

// A service is one run of a server with many kinds of client. Where a scenario tries odd
// calls on a few hosts, it checks what the callers of an ordinary service rely on:
//
//   - A message whose send has completed arrives once, intact and in order, if the server
//     lives and its sender does or has closed. No receive is aborted, and no Close fails.
//   - A receive whose context has ended returns in bounded time.
//   - Flooders, vanished uploaders, stopped readers and litter delay no call by more than their turns.
//   - Memory stays within the limits.
type service struct {
	trial
	config      NodeConfig
	workers     int
	work        time.Duration // for each message
	expiry      time.Duration // the most that the context of a receive lasts, or zero for ever
	span        time.Duration // for which the clients start things
	faulty      bool          // the network loses packets, so no time is checked
	slowUploads bool
	crashes     bool // the server restarts
	crashed     bool // and the first one has died

	server     *responder
	clients    []*client
	deliveries []*delivery // by serial number
}

// A delivery is a message for the server, and what both ends were told of it.
type delivery struct {
	from       *client
	size       int
	sent       bool
	received   bool
	afterCrash bool // it was started once the first server had died
}

// slowWork is so long that a client may wait for its turn for more than PeerTimeout.
const slowWork = 5 * time.Second

// The tags of a service.
const (
	tagOneWay = iota
	tagCall
	tagLitter // which the server never receives
	tagNews   // from the server, which a stopped reader never receives
	tagReply  // plus the serial number of the call
)

// RunService plays the service that seed stands for, adds to tally, and returns the
// promises that were broken.
func RunService(seed uint64, tally Tally) error {
	s := &service{trial: trial{random: rand.New(rand.NewPCG(seed, 1)), tally: tally}}
	return s.play(s.draw, s.finish, s.audit)
}

func choose[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *service) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d) + 1))
}

func (s *service) after(d time.Duration, f func()) { s.network.At(s.network.Now+d, f) }

func (s *service) draw() {
	r := s.random
	faults := Faults{Delay: choose(r, 10*time.Microsecond, time.Millisecond, 5*time.Millisecond)}
	s.faulty = r.IntN(3) == 0
	if s.faulty {
		faults.Loss = 0.1 * r.Float64()
		faults.Reordering = 0.1 * r.Float64()
		faults.Jitter = 3 * faults.Delay
	}
	s.network = NewNetwork(r, faults)
	s.network.ICMPErrors = choose(r, true, false)
	s.config = DefaultNode()
	s.config.Trusted = true
	s.config.Backlog = 1 << 14
	s.config.Limits = msg.LimitsFor(choose(r, 1, 20_000, 300_000, 64<<20))
	s.config.Limits.Envelopes = choose(r, 100, s.config.Limits.Envelopes)
	s.config.Limits.Departed = choose(r, 0, 100_000, s.config.Limits.Departed)
	s.config.Limits.Abandoned = 2
	s.workers = choose(r, 1, 1, 4)
	s.work = choose(r, 0, 100*time.Microsecond, 2*time.Millisecond, 200*time.Millisecond, slowWork)
	s.expiry = choose(r, 0, 2*time.Millisecond, 20*time.Millisecond, time.Second)
	s.span = choose(r, time.Second, 3*time.Second)
	s.startServer()
	s.crashes = r.IntN(8) == 0
	if s.crashes {
		s.after(s.upTo(s.span), s.restartServer)
	}
	s.drawClients()
}

func (s *service) drawClients() {
	r := s.random
	idle := choose(r, 0, 5, 50)
	if s.work == slowWork {
		idle = 5
	}
	if r.IntN(60) == 0 && s.work < time.Millisecond {
		idle = 2000
		s.tally["crowds"]++
	}
	for _, kind := range []struct {
		count int
		run   func(*client)
	}{
		{idle, (*client).sendSeldom},
		{2, (*client).call},
		{choose(r, 0, 1, 3), (*client).flood},
		{choose(r, 0, 2), (*client).upload},
		{choose(r, 0, 0, 10), (*client).litter},
		{choose(r, 0, 0, 2), (*client).uploadSlowly},
		{choose(r, 0, 1), (*client).stopReading},
	} {
		for range kind.count {
			s.addClient(kind.run)
		}
	}
	if r.IntN(3) == 0 {
		c := s.addClient((*client).flood)
		s.after(s.upTo(s.span), c.changePort)
	}
	// These fail together, as the processes of one host do.
	vanishAt := s.upTo(s.span)
	for range choose(r, 0, 0, 10) {
		c := s.addClient((*client).upload)
		s.network.At(vanishAt, c.vanish)
	}
}

// finish runs the clients for their span. Then they close, and the server receives all that is left.
func (s *service) finish() {
	s.network.RunUntil(s.span, s.failed)
	for _, c := range s.clients {
		c.closeWhenDone()
	}
	next := 0
	allEnded := func() bool {
		for next < len(s.clients) && s.clients[next].Ended() {
			next++
		}
		return next == len(s.clients) || s.failed()
	}
	if !s.network.RunUntil(s.network.Now+phaseLimit, allEnded) {
		c := s.clients[next]
		s.failf("hang: %v has %d calls pending and %+v", c.Addr, c.pending, c.Messages.Stats())
	}
	for waiting := true; waiting && !s.failed(); {
		before := s.server.received
		s.network.RunUntil(s.network.Now+s.config.PeerTimeout/4, s.failed)
		waiting = s.server.received != before || s.server.Messages.Peers() > 0
		if s.network.Now > 2*phaseLimit {
			s.failf("hang: the server has %+v", s.server.Messages.Stats())
		}
	}
}

func (s *service) audit() {
	for serial, d := range s.deliveries {
		// What goes to a server that has died is lost, but its sender must be told.
		excused := d.from.vanished || s.crashes && (!d.afterCrash || d.from.Messages.Undelivered() != nil)
		if d.sent && !d.received && !excused {
			s.failf("message %d of %d bytes from %v was lost, though its send had completed", serial, d.size, d.from.Addr)
		}
	}
	for _, c := range s.clients {
		if err := c.Messages.Undelivered(); err != nil && !c.vanished && !s.crashes && !c.litters {
			s.failf("%v: Close says: %v", c.Addr, err)
		}
		s.tally["unpaid"] += c.Messages.Stats().Unpaid
		s.tally["demoted"] += c.Messages.Stats().Demoted
	}
	stats := s.server.Messages.Stats()
	if stats.PromisedBytes+stats.Envelopes+stats.Sends+stats.Buffers != 0 || stats.UnexpectedBytes != stats.DepartedBytes {
		s.failf("all clients have gone, and the server holds %+v", stats)
	}
	s.tally["prefetched"] += stats.Prefetched
	s.tally["migrations"] += s.server.Link.Stats.Migrations
	s.tally["revoked"] += stats.Revoked
	s.tally["litter"] += uint64(stats.Queued)
}

// An actor is a process whose program is callbacks.
type actor struct {
	*Node
	service *service
}

func (s *service) newActor(host int) *actor {
	node := s.network.Start(Addr(host), s.config)
	node.Program = func() {
		node.collect()
		node.Uncork()
	}
	return &actor{Node: node, service: s}
}

// watch calls then with the result of op.
func (a *actor) watch(op *msg.Op, then func(msg.Status, error)) {
	a.notify(op, then)
	a.Poke()
}

// after calls f in a while, if the process is still there.
func (a *actor) after(d time.Duration, f func()) {
	a.service.after(d, func() {
		if !a.Ended() && !a.closing {
			f()
			a.Poke()
		}
	})
}
