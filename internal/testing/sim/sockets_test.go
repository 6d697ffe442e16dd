package sim_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/socket"
)

// A poller looks at its sockets and calls in every step, and so needs no waking.
type poller struct{ *cluster }

func (poller) Wake()                {}
func (poller) Cancel()              {}
func (poller) OnReady()             {}
func (poller) OnIdle()              {}
func (poller) OnDeparture(int)      {}
func (poller) OnEnd(error)          {}
func (p poller) Now() time.Duration { return p.cluster.Now }

// faultyPair returns two nodes whose network a seed has picked.
func faultyPair(t *testing.T, seed uint64) (c *cluster, random *rand.Rand) {
	random = rand.New(rand.NewPCG(seed, 0))
	c = newCluster(t, 2, trustedNode())
	c.GSO = random.IntN(2) == 0
	c.GSODelay = time.Duration(random.IntN(50)) * time.Microsecond
	c.Faults = sim.Faults{
		Loss: 0.1 * random.Float64(), Duplication: 0.05, Reordering: 0.2 * random.Float64(),
		Delay: oneWay << random.IntN(8), Jitter: 10 * oneWay,
	}
	return c, random
}

// runPrograms has both nodes' programs run now and then, until done.
func (c *cluster) runPrograms(seed uint64, done func() bool) {
	c.t.Helper()
	for limit := c.Now + time.Minute; !done(); c.RunFor(c.Faults.Delay) {
		if c.Now > limit {
			c.t.Fatalf("seed %d has not finished: %+v and %+v", seed, c.nodes[0].Messages.Stats(), c.nodes[1].Messages.Stats())
		}
		c.nodes[0].Poke()
		c.nodes[1].Poke()
	}
}

func TestSocketsDeliverEveryByteUnderFaults(t *testing.T) {
	const sockets, size = 3, 700_000
	data := sim.Content(1, size)
	for seed := range uint64(20) {
		c, random := faultyPair(t, seed)
		a, b := c.nodes[0], c.nodes[1]
		listener, _ := b.Sockets.Listen(poller{})
		var dials []*socket.Dial
		for range sockets {
			dials = append(dials, a.Sockets.Dial(a.PeerAt(b.Addr)))
		}
		c.runPrograms(seed, dials[sockets-1].Done)
		written := make([]int, sockets)
		a.Program = func() {
			i := random.IntN(sockets)
			if s, _ := dials[i].End(); written[i] < size {
				s.StartWrite(data[written[i]:min(size, written[i]+random.IntN(1<<random.IntN(20)))], false)
				n, _ := s.EndWrite()
				written[i] += n
				if written[i] == size {
					s.Close()
				}
			}
		}
		received, ended := map[*socket.Socket]int{}, 0
		var accepted []*socket.Socket
		buf := make([]byte, 1<<18)
		b.Program = func() {
			if s, _ := listener.Accept(); s != nil {
				accepted = append(accepted, s)
			}
			if len(accepted) == 0 {
				return
			}
			s := accepted[random.IntN(len(accepted))]
			n, err := s.Read(buf[:1+random.IntN(1<<random.IntN(18))])
			if !bytes.HasPrefix(data[received[s]:], buf[:n]) {
				t.Fatalf("seed %d: wrong bytes at %d", seed, received[s])
			}
			received[s] += n
			if errors.Is(err, io.EOF) && received[s] == size {
				s.Close()
				ended++
			}
		}
		c.runPrograms(seed, func() bool { return ended == sockets && a.Messages.Stats().Requests == 0 })
		if b.Sockets.Stats().BufferedBytes != 0 || a.Messages.Stats().Attachments == 0 {
			t.Errorf("seed %d: %+v", seed, b.Sockets.Stats())
		}
	}
}

func TestASocketsWindowGrowsToFillALongPath(t *testing.T) {
	f := newFlow(t, 1, 50*ms, 50*ms)
	a, b := f.nodes[0], f.nodes[1]
	listener, _ := b.Sockets.Listen(poller{})
	dial := a.Sockets.Dial(a.PeerAt(b.Addr))
	f.runPrograms(0, dial.Done)
	writer, _ := dial.End()
	f.RunFor(50 * ms)
	reader, _ := listener.Accept()
	buf := make([]byte, 1<<20)
	a.Program = func() {
		writer.StartWrite(buf, false)
		_, _ = writer.EndWrite()
	}
	b.Program = func() {
		n, _ := reader.Read(buf)
		f.received += n
	}
	a.Poke()
	f.wantShare(1500*ms, 500*ms, 0.85)
}

func TestCallsRunAtMostOnceUnderFaults(t *testing.T) {
	const calls = 200
	for seed := range uint64(20) {
		c, random := faultyPair(t, seed)
		a, b := c.nodes[0], c.nodes[1]
		server, _ := b.Calls.Serve(poller{c}, call.Limits{Calls: 12, Bytes: 1 << 20, Request: 1 << 20})
		runs := map[string]int{}
		b.Program = func() {
			if r := server.Next(c.Now); r != nil {
				runs[string(r.Method)]++
				r.Reply(call.OK, r.Data(), false)
			}
		}
		session, _ := a.Calls.Session(a.PeerAt(b.Addr))
		var pending [16]*call.Call
		var arguments [16]call.Arguments
		outcomes := map[string]call.Outcome{}
		started := 0
		a.Program = func() {
			i := random.IntN(len(pending))
			switch {
			case pending[i] == nil && started < calls:
				started++
				arguments[i] = call.Arguments{
					Method: string(rune(started)), Request: sim.Content(uint64(started), random.IntN(1<<random.IntN(19))), MaxReply: 1 << 20,
				}
				pending[i] = session.Start(&arguments[i])
			case pending[i] != nil && (pending[i].Done() || random.IntN(20) == 0):
				var result call.Result
				pending[i].End(io.EOF, &result)
				pending[i] = nil
				outcomes[arguments[i].Method] = result.Outcome
				if result.Outcome == call.OK && !bytes.Equal(result.Reply, arguments[i].Request) {
					t.Fatalf("seed %d: a wrong reply", seed)
				}
				clear(arguments[i].Request) // It must be read no more.
			}
		}
		c.runPrograms(seed, func() bool { return len(outcomes) == calls })
		c.RunFor(time.Second)
		c.runPrograms(seed, func() bool { return server.Idle() && a.Messages.Stats().Requests+b.Messages.Stats().Requests == 0 })
		for method, outcome := range outcomes {
			if n := runs[method]; n > 1 || n == 1 && !outcome.MayHaveRun() || n == 0 && outcome == call.OK {
				t.Errorf("seed %d: a call with the outcome %d ran %d times", seed, outcome, n)
			}
		}
	}
}
