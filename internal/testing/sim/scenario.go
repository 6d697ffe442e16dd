package sim

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// longestOutage, of a pause or a partition, is well within the peers' time-out.
	longestOutage = 10 * time.Second
	// phaseLimit is how long any phase may take before the run counts as hung.
	phaseLimit = 30 * time.Minute
	maxSteps   = 1_000_000

	// Limits that runs reach.
	smallMessage = 50_000
	fewSends     = 10
)

// A scenario is one run: processes that send and receive at random while the
// network and their hosts misbehave, and a ledger of what each was told.
type scenario struct {
	trial
	asProvider bool // the run also uses what the libfabric provider does: offers, orders and synchronous sends
	trusted    bool
	buffers    *arena
	hosts      []*host
	processes  []*process
	entries    []*entry // by serial number
	regions    []*region
	span       time.Duration
	lastEvent  time.Duration
	numbers    map[numberSpace]uint32
}

// A host outlives its processes.
type host struct {
	addr        netip.AddrPort
	formerAddr  netip.AddrPort // if it has moved
	process     *process
	unreliable  bool // a process of its has crashed, or closed early
	cutOffUntil time.Duration
}

// Run plays the scenario that seed stands for, adds to tally, and returns the
// promises that were broken.
func Run(seed uint64, tally Tally) error {
	s := &scenario{trial: trial{random: rand.New(rand.NewPCG(seed, 0)), tally: tally}, numbers: map[numberSpace]uint32{}}
	s.asProvider = seed%4 == 3
	s.buffers = newArena()
	defer s.buffers.release()
	return s.play(s.draw, s.work, s.drain, s.flush, s.close, s.audit)
}

func pick[T any](s *scenario, choices ...T) T { return choose(s.random, choices...) }

func (s *scenario) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d)))
}

func (s *scenario) draw() {
	rate := func(most float64) float64 { return pick(s, 0, most/10, most) * s.random.Float64() }
	delay := pick(s, 2*time.Microsecond, 30*time.Microsecond, time.Millisecond)
	s.network = NewNetwork(s.random, Faults{
		Loss: pick(s, rate(0.3), rate(0.3), 0.3), Duplication: rate(0.2), Corruption: rate(0.1), Reordering: rate(0.5),
		Delay: delay, Jitter: delay * pick[time.Duration](s, 1, 10, 300),
		ECN: pick(s, ECNCarried, ECNCarried, ECNCarried, ECNBleached, ECNAllMarked, ECNDropped),
	})
	s.network.buffers = s.buffers
	s.network.fakeKeyExchange = newFakeKey
	s.network.Filter = s.carries
	s.network.ICMPErrors = pick(s, true, false)
	s.trusted = pick(s, false, false, true)
	s.span = delay * pick[time.Duration](s, 1, 30, 1000)
	for i := range 2 + s.random.IntN(3) {
		s.hosts = append(s.hosts, &host{addr: Addr(i)})
	}
	for _, h := range s.hosts {
		s.start(h)
		s.drawTrouble(h)
	}
	s.network.GSO = pick(s, true, true, false)
	s.network.GSOBlocked = pick(s, false, false, false, true)
	s.network.GSODelay = pick(s, 0, 20*time.Microsecond, 5*time.Millisecond)
	for _, h := range s.hosts {
		s.drawBottleneck(h)
	}
}

// drawBottleneck gives some hosts a slow port, which may mark or police.
func (s *scenario) drawBottleneck(h *host) {
	if s.random.IntN(3) > 0 {
		return
	}
	port := &Bottleneck{BytesPerSecond: pick(s, 10e6, 1e9), QueueBytes: pick(s, 8e3, 64e3, 1e6), Policer: pick(s, false, false, true)}
	port.MarkBytes = pick(s, 0, 1, port.QueueBytes/4)
	s.network.Bottlenecks[h.addr] = port
}

func (s *scenario) drawNode() NodeConfig {
	config := DefaultNode()
	config.Trusted = s.trusted
	config.MaxPayload = pick(s, wire.MinPayload, 1472, 1472, 2972)
	config.Backlog = pick(s, 1, 8, 1024, 1024)
	config.Queues = pick(s, 1, 1, 8)
	config.Frames = pick(s, 1, 5, config.Frames)
	config.Sleepy = pick(s, 0, 0.2, 1)
	config.Limits.Unexpected = pick(s, 1, 1024, 20_000, 300_000, config.Limits.Unexpected)
	config.Limits.Departed = pick(s, 0, 5000, config.Limits.Departed)
	config.Limits.Eager = pick(s, 0, 4000, config.Limits.Eager)
	config.Limits.Held = pick(s, 0, 4000, config.Limits.Held)
	config.Limits.Message = pick(s, smallMessage, config.Limits.Message, config.Limits.Message)
	config.Limits.Sends = pick(s, fewSends, config.Limits.Sends, config.Limits.Sends)
	if s.asProvider {
		config.Limits.Offer = true
		config.Limits.Order = msg.Order(s.random.IntN(int(msg.WritesAfterGets) * 2))
	}
	return config
}

// at has f run at some moment of the busy time, which lasts for a while after it.
func (s *scenario) at(lasts time.Duration, f func()) {
	at := s.network.Now + s.upTo(s.span)
	s.lastEvent = max(s.lastEvent, at+lasts)
	s.network.At(at, f)
}

func (s *scenario) drawTrouble(h *host) {
	outage := s.upTo(pick(s, s.span, longestOutage))
	switch s.random.IntN(15) {
	case 0:
		s.at(outage, func() { s.tally["pauses"]++; h.process.Pause(outage) })
	case 1:
		s.at(outage, func() { s.tally["partitions"]++; h.cutOffUntil = s.network.Now + outage })
	case 2:
		h.unreliable = true
		s.at(0, func() { s.tally["crashes"]++; h.process.Kill() })
	case 3:
		h.unreliable = true
		s.at(outage, func() {
			s.tally["restarts"]++
			h.process.Kill()
			s.network.At(s.network.Now+outage, func() { s.start(h) })
		})
	case 4:
		h.unreliable = true
		s.at(0, func() { s.tally["early closes"]++; h.process.Close() })
	case 5, 6:
		s.at(0, func() { s.network.MaxPayload = wire.MinPayload + s.random.IntN(1000) })
	case 7:
		s.at(0, func() { h.process.Hash = pick(s, 0, s.random.Uint64()) })
	case 8:
		from, below := pick(s, 0, 0, 1000), pick(s, 1100, 1<<16)
		s.at(0, func() { h.process.Spoils = func(size int) bool { return from <= size && size < below } })
	case 9:
		s.drawMove(h)
	case 10:
		s.at(0, func() { s.tally["firewalls"]++; s.network.RejectGSO(h.addr.Addr()) })
	}
}

// A numberSpace is where a packet number must never repeat.
type numberSpace struct {
	from *process
	conn wire.ConnID
	lane wire.Lane
}

// carries checks the number of each packet, and cuts hosts off.
func (s *scenario) carries(from, to netip.AddrPort, datagram []byte) bool {
	var header wire.Header
	if header.Parse(datagram) {
		space := numberSpace{s.hostAt(from).process, header.Conn, header.Lane}
		if last, seen := s.numbers[space]; seen && int32(header.Number-last) <= 0 {
			s.failf("%v used packet number %d after %d", from, header.Number, last)
		} else if seen && header.Number < last {
			s.tally["number wraps"]++
		}
		s.numbers[space] = header.Number
	}
	return s.hostAt(from).cutOffUntil <= s.network.Now && s.hostAt(to).cutOffUntil <= s.network.Now
}

func (s *scenario) hostAt(addr netip.AddrPort) *host { return s.hosts[addr.Addr().As4()[3]-1] }

// await runs until every living process satisfies done.
func (s *scenario) await(what string, done func(*process) bool) {
	for _, p := range s.processes {
		p.Poke()
	}
	var waiting *process
	finished := s.network.RunUntil(s.network.Now+phaseLimit, func() bool {
		for _, waiting = range s.processes {
			if !waiting.Ended() && !done(waiting) {
				return s.failed()
			}
		}
		return true
	})
	if !finished {
		s.failf("hang: %v waits for %s: %+v", waiting.Addr, what, waiting.Messages.Stats())
	}
}

// work lets the processes and the troubles run their course. Half of the runs then
// mend the network; the others must finish on the one that they have.
func (s *scenario) work() {
	for s.network.Now <= s.lastEvent && !s.failed() {
		s.network.RunUntil(s.lastEvent+1, s.failed)
	}
	s.await("its actions", func(p *process) bool { return p.actions == 0 })
	if pick(s, true, false) {
		s.network.Faults = Faults{Delay: s.network.Faults.Delay}
	}
}

// drain has every process receive whatever comes, until all sends have finished.
func (s *scenario) drain() {
	for _, p := range s.processes {
		p.draining = true
	}
	s.await("its sends", func(p *process) bool { return p.sending == 0 })
}

// flush confirms every send, and checks that all is then back where it belongs.
func (s *scenario) flush() {
	for _, p := range s.processes {
		p.flushAll()
	}
	s.await("its flushes", func(p *process) bool { return p.sending == 0 && !p.closing })
	s.network.Faults = Faults{Delay: s.network.Faults.Delay}
	s.network.RunUntil(s.network.Now+2*time.Second, s.failed)
	// A device that loses frames is not mended, and the fallback to the kernel can itself take that long.
	s.network.RunUntil(s.network.Now+2*time.Second, func() bool { return s.failed() || !slices.ContainsFunc(s.processes, (*process).resends) })
	s.auditAtRest()
	s.auditInFlight()
	// A receive from AnyPeer passes over the messages of a stalled peer until that has been given up.
	for _, p := range s.processes {
		s.network.RunUntil(s.network.Now+2*p.config.PeerTimeout, func() bool { return p.Ended() || p.Messages.Stats().Queued == 0 })
	}
}

func (s *scenario) close() {
	s.network.Faults.Loss = pick(s, 0, 0.3)
	for _, p := range s.processes {
		p.Close()
	}
	s.await("its close", func(*process) bool { return false })
}

// spaces are those of ordinary messages. Calls, whose replies may be abandoned, have the next.
const (
	spaces    = 2
	callSpace = spaces
)

// anything is the receive with which a draining process empties a space.
func anything(space uint32) msg.Match {
	return msg.Match{Peer: msg.AnyPeer, Tag: msg.AnyTag, Space: space}
}
