package sim_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

func withCap(unexpected int) sim.NodeConfig {
	config := trustedNode()
	config.Limits.Unexpected = unexpected
	return config
}

// flood starts count sends, each with its number as tag and as the seed of its content.
func flood(from, to *node, count, size int) {
	for i := range count {
		from.send(to, uint64(i), sim.Content(uint64(i), size), nil)
	}
}

// expect receives one message of a flood, and checks it.
func (n *node) expect(from *node, tag, size int, then func()) {
	buf := make([]byte, size)
	n.recv(from, uint64(tag), buf, func(msg.Status) {
		if !bytes.Equal(buf, sim.Content(uint64(tag), size)) {
			n.t.Fatalf("%v: message %d is damaged", n.Addr, tag)
		}
		if then != nil {
			then()
		}
	})
}

// guardCap fails the test if any node is ever over its cap.
func (c *cluster) guardCap(unexpected int) {
	for _, n := range c.nodes {
		n.Program = func() {
			if stats := n.Messages.Stats(); stats.UnexpectedBytes+stats.PromisedBytes > unexpected {
				c.t.Fatalf("%v is over its cap of %d: %+v", n.Addr, unexpected, stats)
			}
			n.collect()
		}
	}
}

func TestEveryoneFloodsBeforeAnyoneReceives(t *testing.T) {
	for _, test := range []struct {
		name                           string
		hosts, count, size, unexpected int
	}{
		{"two sides with 100,000 each", 2, 100_000, 600, 64 << 20},
		{"eight ranks", 8, 2000, 100, 1 << 20},
		{"eight ranks, eager", 8, 100, 9000, 1 << 20},
		{"eight ranks, no buffers", 8, 300, 100, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newCluster(t, test.hosts, withCap(test.unexpected))
			c.guardCap(test.unexpected)
			pairs := func(f func(from, to *node)) {
				for _, from := range c.nodes {
					for _, to := range c.nodes {
						if from != to {
							f(from, to)
						}
					}
				}
			}
			pairs(func(from, to *node) { flood(from, to, test.count, test.size) })
			c.RunFor(time.Second)
			for _, n := range c.nodes {
				if stats := n.Messages.Stats(); stats.Queued != test.count*(test.hosts-1) || stats.Envelopes == 0 {
					t.Fatalf("%v should have every envelope, and not every payload: %+v", n.Addr, stats)
				}
			}
			pairs(func(from, to *node) {
				for tag := range test.count {
					to.expect(from, tag, test.size, nil)
				}
			})
			c.finish()
		})
	}
}

func TestTheLastOf200000IsWantedFirst(t *testing.T) {
	const count, size = 200_000, 300
	c := newCluster(t, 2, trustedNode())
	a, b := c.nodes[0], c.nodes[1]
	flood(a, b, count, size)
	b.expect(a, count-1, size, func() {
		if stats := b.Messages.Stats(); stats.Queued != count-1 || stats.Envelopes == 0 {
			t.Errorf("the others should wait, some without payload: %+v", stats)
		}
		for tag := count - 2; tag >= 0; tag-- {
			b.expect(a, tag, size, nil)
		}
	})
	c.finish()
}

func TestAMillionEnvelopesAndNoMore(t *testing.T) {
	config := withCap(1)
	config.Limits.Held = 0
	c := newCluster(t, 2, config)
	c.connect()
	a, b := c.nodes[0], c.nodes[1]
	to := msg.Envelope{Peer: a.PeerAt(b.Addr)}
	for i := range 1 << 20 {
		if op := a.Messages.Send(to, nil); op.Done() {
			t.Fatalf("send %d has finished", i)
		}
	}
	_, err := a.Messages.Send(to, nil).Result()
	if !errors.Is(err, msg.ErrLimit) || !errors.Is(err, msg.ErrNotSent) ||
		!strings.Contains(err.Error(), "1048576") || !strings.Contains(err.Error(), b.Addr.String()) {
		t.Errorf("one more send: %v; want ErrLimit, naming the limit and the peer", err)
	}
	a.Poke()
	c.RunFor(time.Second)
	if b.Messages.Stats().Envelopes != 1<<20 {
		t.Errorf("the receiver has %+v", b.Messages.Stats())
	}
}

func TestAFullEnvelopeTableRefusesOnlyTheFlooder(t *testing.T) {
	config := withCap(1)
	config.Limits.Held = 0
	config.Limits.Envelopes = 1000
	c := newCluster(t, 3, config)
	server, flooder, other := c.nodes[0], c.nodes[1], c.nodes[2]
	refused := 0
	for range 1500 {
		flooder.watch(flooder.Messages.Send(msg.Envelope{Peer: flooder.PeerAt(server.Addr)}, nil), func(_ msg.Status, err error) {
			if errors.Is(err, msg.ErrLimit) && errors.Is(err, msg.ErrNotSent) {
				refused++
			}
		})
	}
	c.RunFor(time.Second)
	flood(other, server, 10, 8)
	c.RunFor(time.Second)
	if stats := server.Messages.Stats(); refused != 750 || stats.Envelopes != 760 {
		t.Errorf("%d sends were refused, and the server has %+v", refused, stats)
	}
}

func TestThePoolIsSharedEvenly(t *testing.T) {
	const unexpected = 8 << 20
	c := newCluster(t, 9, withCap(unexpected))
	c.guardCap(unexpected)
	c.connect()
	for _, n := range c.nodes[1:] {
		flood(n, c.nodes[0], 3000, 1000)
	}
	c.RunFor(time.Second)
	var stored []uint64
	for _, n := range c.nodes[1:] {
		stored = append(stored, n.Messages.Stats().ShortSent)
	}
	if used := c.nodes[0].Messages.Stats().UnexpectedBytes; slices.Max(stored) > 2*slices.Min(stored) || used < unexpected*3/4 {
		t.Errorf("%d bytes are in use, for these numbers of messages: %v", used, stored)
	}
}

func TestCreditIsRecalledFromIdlePeers(t *testing.T) {
	const unexpected = 2 << 20
	c := newCluster(t, 40, withCap(unexpected))
	c.guardCap(unexpected)
	c.connect()
	server, busy := c.nodes[0], c.nodes[39]
	if promised := server.Messages.Stats().PromisedBytes; promised != unexpected/4 {
		t.Fatalf("idle peers hold only %d bytes", promised)
	}
	for range 30 {
		flood(busy, server, 100, 1000)
		c.RunFor(time.Millisecond)
	}
	if stats := server.Messages.Stats(); stats.UnexpectedBytes < unexpected*2/3 {
		t.Errorf("the busy peer has not been given what the idle ones held: %+v", stats)
	}
}

func TestAnyPeerStarvesNobody(t *testing.T) {
	c := newCluster(t, 6, withCap(1<<20))
	c.connect()
	server, served := c.nodes[0], map[int]int{}
	for _, n := range c.nodes[1:] {
		var again func(msg.Status)
		again = func(msg.Status) { c.At(c.Now+2*time.Microsecond, func() { n.send(server, 0, nil, again) }) }
		again(msg.Status{})
	}
	var serve func(msg.Status)
	serve = func(st msg.Status) {
		served[st.Peer]++
		c.At(c.Now+time.Microsecond, func() { server.recv(nil, 0, nil, serve) })
	}
	server.recv(nil, 0, nil, serve)
	c.RunFor(100 * time.Millisecond)
	total := 0
	for _, n := range served {
		total += n
	}
	for peer := range 5 {
		if served[peer] < total/10 || server.Messages.Stats().Queued < 1000 {
			t.Fatalf("an overloaded server has served %v, and holds %+v", served, server.Messages.Stats())
		}
	}
}

func TestStalledClientsDoNotHoldUpAServer(t *testing.T) {
	const size = 4 << 20
	c := newCluster(t, 22, withCap(1<<20))
	c.connect()
	server, healthy, stalled := c.nodes[0], c.nodes[1], c.nodes[2:]
	data, ignore := make([]byte, size), func(msg.Status, error) {}
	for _, n := range stalled {
		n.send(server, 1, data, nil)
		n.recv(server, 2, data, nil)
		server.watch(server.Messages.Recv(msg.Match{Peer: server.PeerAt(n.Addr), Tag: 1}, data), ignore)
		server.watch(server.Messages.Send(msg.Envelope{Peer: server.PeerAt(n.Addr), Tag: 2}, data), ignore)
		for range 1000 {
			server.watch(server.Messages.Send(msg.Envelope{Peer: server.PeerAt(n.Addr), Tag: 3}, data[:1400]), ignore)
		}
	}
	c.RunFor(100 * time.Microsecond)
	for _, n := range stalled {
		n.Pause(time.Minute)
	}
	if server.Link.Stats.BulkSent == 0 {
		t.Fatal("no transfer was under way when the clients stalled")
	}
	for _, size := range []int{8, 20_000, size} {
		answered := false
		healthy.send(server, 0, sim.Content(0, size), nil)
		server.expect(healthy, 0, size, func() { server.send(healthy, 0, sim.Content(0, size), nil) })
		healthy.expect(server, 0, size, func() { answered = true })
		if !c.RunUntil(c.Now+10*time.Millisecond, func() bool { return answered }) {
			t.Fatalf("a call with %d bytes is held up", size)
		}
	}
}

func TestAStarvedSenderGetsCreditBack(t *testing.T) {
	const count, size = 500, 1000
	c := newCluster(t, 10, withCap(1<<20))
	c.connect()
	server, hogs, late := c.nodes[0], c.nodes[1:9], c.nodes[9]
	for _, n := range hogs {
		flood(n, server, count, size)
	}
	c.RunFor(time.Second)
	flood(late, server, count, 1)
	late.do(late.Messages.Flush(late.PeerAt(server.Addr)), nil)
	c.RunFor(time.Second)
	if len(late.then) != 1 {
		t.Fatalf("only the flush should wait, and %d operations do", len(late.then))
	}
	for _, n := range hogs {
		for tag := range count {
			server.expect(n, tag, size, nil)
		}
	}
	c.finish() // with none of the late sender's messages received
}

func TestEveryFlushLearnsOfALostMessage(t *testing.T) {
	c := newCluster(t, 2, withCap(1))
	a, b := c.nodes[0], c.nodes[1]
	failures := 0
	flush := func() {
		a.watch(a.Messages.Flush(0), func(_ msg.Status, err error) {
			if errors.Is(err, msg.ErrPeerClosed) {
				failures++
			}
		})
	}
	flood(a, b, 2, 8)
	flush()
	flush()
	c.RunFor(time.Second)
	b.Close()
	c.finish()
	c.RunFor(time.Second)
	flush()
	c.finish()
	if failures != 3 || a.Messages.Undelivered() != nil {
		t.Errorf("%d of 3 flushes failed, and what is left to report is %v", failures, a.Messages.Undelivered())
	}
}

func TestEvictionReportsWhatItCutsOff(t *testing.T) {
	c := newCluster(t, 2, withCap(1))
	a, b := c.nodes[0], c.nodes[1]
	flood(a, b, 1, 8)
	c.finish()
	if err := errors.Join(a.Messages.Evict(0), a.Messages.Undelivered()); !errors.Is(err, msg.ErrPeerClosed) {
		t.Errorf("a completed send was cut off, and there is %v to report", err)
	}
}

func TestAPeerThatLeavesInMidMessage(t *testing.T) {
	const size = 8 << 20
	for how, leave := range map[string]func(server, client *node){
		"closes":     func(_, client *node) { client.Close() },
		"is killed":  func(_, client *node) { client.Kill() },
		"is evicted": func(server, client *node) { _ = server.Messages.Evict(server.PeerAt(client.Addr)) },
	} {
		t.Run(how, func(t *testing.T) {
			c := newCluster(t, 3, trustedNode())
			c.ICMPErrors = true
			c.connect()
			server, client, other := c.nodes[0], c.nodes[1], c.nodes[2]
			var named error
			for tag := range uint64(2) {
				client.Messages.Send(msg.Envelope{Peer: client.PeerAt(server.Addr), Tag: tag}, make([]byte, size))
			}
			client.Poke()
			server.expect(nil, 0, size, nil)
			server.watch(server.Messages.Recv(msg.Match{Peer: server.PeerAt(client.Addr), Tag: 1}, make([]byte, size)),
				func(_ msg.Status, err error) { named = err })
			c.RunUntil(time.Minute, func() bool { return client.Link.Stats.BulkSent > 100 })
			leave(server, client)
			other.send(server, 0, sim.Content(0, size), nil)
			c.finish()
			if how == "is killed" && !errors.Is(named, msg.ErrPeerLost) || how != "is killed" && !errors.Is(named, msg.ErrPeerClosed) {
				t.Errorf("the receive that names the peer ends with %v", named)
			}
		})
	}
}

func TestAStalledClientDoesNotHoldAServersOnlyReceive(t *testing.T) {
	for name, size := range map[string]int{"in mid-transfer": 4 << 20, "before any payload": 2000} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, withCap(1))
			c.connect()
			server, stalled, healthy := c.nodes[0], c.nodes[1], c.nodes[2]
			var order []uint64
			var serve func(msg.Status)
			buf := make([]byte, size)
			serve = func(st msg.Status) {
				order = append(order, st.Tag)
				if !bytes.Equal(buf[:st.Len], sim.Content(st.Tag, st.Len)) {
					t.Errorf("message %d is damaged", st.Tag)
				}
				if len(order) < 5 {
					server.recv(nil, msg.AnyTag, buf, serve)
				}
			}
			server.recv(nil, msg.AnyTag, buf, serve)
			flood(stalled, server, 2, size)
			c.RunUntil(time.Minute, func() bool {
				return stalled.Link.Stats.BulkSent > 100 || size < 3000 && server.Messages.Stats().Envelopes > 0
			})
			stalled.Pause(10 * time.Second)
			for tag := range uint64(3) {
				healthy.send(server, 10+tag, sim.Content(10+tag, 50), nil)
			}
			c.RunFor(400 * time.Millisecond)
			if len(order) != 3 {
				t.Errorf("while one client is stopped, the server has received %v", order)
			}
			c.finish()
			if !slices.Equal(order, []uint64{10, 11, 12, 0, 1}) {
				t.Errorf("the server has received %v", order)
			}
		})
	}
}

func TestAMessageLargerThanThePoolCostsNoLaterCredit(t *testing.T) {
	const size = 32 << 10
	c := newCluster(t, 2, withCap(size))
	a, b := c.nodes[0], c.nodes[1]
	for tag := range 200 {
		length := max(1, size*(1-tag))
		a.send(b, uint64(tag), sim.Content(uint64(tag), length), nil)
		b.expect(a, tag, length, nil)
		c.finish()
	}
	if stats := a.Messages.Stats(); stats.Demoted != 1 {
		t.Errorf("only the first message should go without credit: %+v", stats)
	}
}
