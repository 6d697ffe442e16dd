package sim_test

import (
	"bytes"
	"errors"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

func TestFiftyThousandIdlePeersEachNeedOneTrip(t *testing.T) {
	const peers, delay = 50_000, 5 * time.Millisecond
	c := newCluster(t, 1, trustedNode())
	c.Faults.Delay = delay
	server := c.nodes[0]
	for i := range peers {
		client := c.add(sim.Addr(1+i), trustedNode())
		c.At(time.Duration(i)*40*time.Microsecond, func() { client.do(client.Messages.Ping(client.PeerAt(server.Addr)), nil) })
	}
	c.RunFor(3 * time.Second)

	buf, received := make([]byte, server.ShortLimit()), 0
	var serve func(msg.Status)
	serve = func(st msg.Status) {
		if took := c.Now - time.Duration(st.Tag); took > delay+delay/2 {
			t.Fatalf("the message of peer %d took %v", st.Peer, took)
		}
		received++
		c.At(c.Now+25*time.Microsecond, func() { server.recv(nil, msg.AnyTag, buf, serve) })
	}
	server.recv(nil, msg.AnyTag, buf, serve)
	// They come in bursts, so that most find no receive posted.
	for i, client := range c.nodes[1:] {
		c.At(c.Now+time.Duration(i/50)*2*time.Millisecond, func() { client.send(server, uint64(c.Now), buf, nil) })
	}
	c.RunFor(2100 * time.Millisecond)
	stats := server.Messages.Stats()
	if received != peers || stats.Peers != peers || stats.RendezvousReceived != 0 || stats.Unexpected < peers/2 {
		t.Errorf("%d messages were received, and the server has %+v", received, stats)
	}
}

func TestABusyPeerGetsCreditAmongIdleOnes(t *testing.T) {
	c := newCluster(t, 20, withCap(1<<20))
	c.connect()
	server, busy := c.nodes[0], c.nodes[19]
	for tag := range 1000 {
		busy.send(server, uint64(tag), sim.Content(uint64(tag), 100), nil)
		server.expect(busy, tag, 100, nil)
		c.finish()
	}
	if stats := busy.Messages.Stats(); stats.Unpaid == 0 || stats.Unpaid > 50 || stats.Demoted != 0 {
		t.Errorf("only its first few messages should go without credit: %+v", stats)
	}
}

// serveBlocking loops on a blocking receive from AnyPeer, and works for a while on each message.
func (c *cluster) serveBlocking(n *node, buf []byte, work time.Duration, handle func(msg.Status)) {
	n.do(n.Messages.BlockingRecv(msg.Match{Peer: msg.AnyPeer, Tag: msg.AnyTag}, buf), func(st msg.Status) {
		handle(st)
		c.At(c.Now+work, func() { c.serveBlocking(n, buf, work, handle) })
	})
}

func TestUploadersThatVanishTogetherCostOneStall(t *testing.T) {
	const size = 64 << 10
	for _, workers := range []int{1, 8} {
		c := newCluster(t, 42, trustedNode())
		c.connect()
		server, healthy := c.nodes[0], c.nodes[1]
		for _, n := range c.nodes[2:] {
			n.send(server, 1, make([]byte, size), nil)
		}
		c.RunFor(time.Millisecond)
		for _, n := range c.nodes[2:] {
			n.Pause(20 * time.Second)
		}
		served := map[uint64]int{}
		for range workers {
			c.serveBlocking(server, make([]byte, size), 10*time.Millisecond, func(st msg.Status) { served[st.Tag]++ })
		}
		for range 10 * workers {
			healthy.send(server, 0, make([]byte, size), nil)
		}
		c.RunFor(450 * time.Millisecond)
		if served[0] != 10*workers {
			t.Errorf("%d workers have served %d messages of the healthy client", workers, served[0])
		}
		c.RunFor(21 * time.Second)
		if served[1] != 40 {
			t.Errorf("%d workers have served %d of the uploaders that came back", workers, served[1])
		}
	}
}

func TestCloseWaitsWhileThePeerReceivesAnything(t *testing.T) {
	const count = 300
	for name, readsOthersFirst := range map[string]bool{"its own messages": false, "those of another peer": true} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, withNoRoomForDeparted(256<<10))
			reader, writer, other := c.nodes[0], c.nodes[1], c.nodes[2]
			flood(other, reader, 20, 8)
			flood(writer, reader, count, 1000)
			c.finish()
			writer.Close()
			next := 0
			for i := range 20 {
				c.RunFor(10 * time.Second)
				if readsOthersFirst {
					reader.expect(other, i, 8, nil)
				} else {
					reader.expect(writer, next, 1000, nil)
					next++
				}
			}
			if writer.Ended() {
				t.Fatalf("Close has ended with %v, while messages were waiting", writer.Messages.Undelivered())
			}
			for ; next < count; next++ {
				reader.expect(writer, next, 1000, nil)
			}
			c.finish()
			c.RunFor(time.Second)
			if err := writer.Messages.Undelivered(); err != nil || !writer.Ended() {
				t.Errorf("Close has not ended well: %v", err)
			}
		})
	}
}

func TestCloseGivesUpOnAPeerThatReceivesNothing(t *testing.T) {
	c := newCluster(t, 2, withNoRoomForDeparted(1))
	flood(c.nodes[1], c.nodes[0], 1, 8)
	c.finish()
	c.nodes[1].Close()
	c.RunFor(40 * time.Second)
	if err := c.nodes[1].Messages.Undelivered(); !errors.Is(err, msg.ErrPeerLost) || !c.nodes[1].Ended() {
		t.Errorf("Close says %v", err)
	}
}

func TestAStoppedSubscriberFailsNoSendToAnother(t *testing.T) {
	config := withCap(1)
	config.Limits.Sends = 5000
	c := newCluster(t, 3, config)
	c.connect()
	publisher, stopped, healthy := c.nodes[0], c.nodes[1], c.nodes[2]
	refused := 0
	for range 6000 {
		publisher.watch(publisher.Messages.Send(msg.Envelope{Peer: publisher.PeerAt(stopped.Addr)}, nil), func(_ msg.Status, err error) {
			if errors.Is(err, msg.ErrLimit) {
				refused++
			}
		})
	}
	c.RunFor(time.Second)
	completed := 0
	for range 500 {
		publisher.send(healthy, 0, nil, func(msg.Status) { completed++ })
	}
	c.RunFor(time.Second)
	backlog := publisher.Messages.Backlog(publisher.PeerAt(stopped.Addr))
	if refused != 1000 || completed != 500 || backlog.Sends != 5000 {
		t.Errorf("%d sends were refused, %d to the other have completed, and the backlog is %+v", refused, completed, backlog)
	}
}

func TestAFullEnvelopeTableRefusesNoCompletedSend(t *testing.T) {
	config := withCap(1)
	config.Limits.Envelopes = 10
	c := newCluster(t, 2, config)
	server, flooder := c.nodes[0], c.nodes[1]
	sent := 0
	var next func(msg.Status)
	next = func(msg.Status) {
		if sent < 1000 {
			flooder.send(server, uint64(sent), sim.Content(uint64(sent), 8), next)
			sent++
		}
	}
	next(msg.Status{})
	c.RunFor(time.Second)
	for tag := range 1000 {
		server.expect(flooder, tag, 8, nil)
	}
	c.finish()
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The manual states these costs.
func TestWhatAMillionUnexpectedMessagesCost(t *testing.T) {
	const count = 1_000_000
	c := newCluster(t, 2, trustedNode())
	c.connect()
	receiver, sender := c.nodes[0], c.nodes[1]
	for tag := range uint64(count) {
		sender.Messages.Detach(sender.Messages.Send(msg.Envelope{Peer: 0, Tag: tag}, make([]byte, 8)))
	}
	sender.Poke()
	c.RunFor(time.Second)
	stats, full := receiver.Messages.Stats(), liveHeap()
	receiver.Messages.Retract(receiver.Messages.Probe(msg.Match{Peer: msg.AnyPeer, Tag: count}))
	indexed := liveHeap()
	sender.Kill() // so that only the receiver's memory is freed
	if err := receiver.Messages.Evict(0); err != nil || stats.Queued != count {
		t.Fatalf("the receiver had %+v: %v", stats, err)
	}
	cost := full - liveHeap()
	runtime.KeepAlive(c)
	t.Logf("%d MiB with %d envelopes, and %d MiB for an index", cost>>20, stats.Envelopes, (indexed-full)>>20)
	if cost > stats.UnexpectedBytes+140*stats.Envelopes || cost < 80*count || indexed-full > 128*count {
		t.Error("that is not what the manual says")
	}
}

func TestSlowUploadersHoldUpNoCall(t *testing.T) {
	const size, uploads = 1 << 20, 2
	for name, test := range map[string]struct {
		uploaders, buffer int
		expiry            time.Duration
	}{
		"one":                         {uploaders: 1, buffer: size},
		"with contexts that end":      {uploaders: 1, buffer: size, expiry: 20 * time.Millisecond},
		"into a short buffer":         {uploaders: 1, buffer: size - 1},
		"more than the pool can take": {uploaders: 6, buffer: size},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2+test.uploaders, withCap(4*size))
			c.connect()
			server, caller, slow := c.nodes[0], c.nodes[1], c.nodes[2:]
			c.Filter = throttle(c, slow, 1e6)
			for _, n := range slow {
				for tag := range uint64(uploads) {
					n.send(server, 2*tag, sim.Content(2*tag, size), nil)
					n.send(server, 2*tag+1, sim.Content(2*tag+1, 8), nil)
				}
			}
			buf, next, received, longest := make([]byte, test.buffer), map[int]uint64{}, 0, time.Duration(0)
			const callBit = 1 << 62
			call := func() { caller.send(server, callBit|uint64(c.Now), nil, nil) }
			c.serveWithExpiry(server, buf, test.expiry, func(st msg.Status) {
				got := buf[:min(st.Len, len(buf))]
				switch {
				case st.Tag&callBit != 0:
					longest = max(longest, c.Now-time.Duration(st.Tag&^callBit))
					c.At(c.Now+10*time.Millisecond, call)
				case st.Tag != next[st.Peer] || !bytes.Equal(got, sim.Content(st.Tag, len(got))):
					t.Fatalf("message %d is damaged, or has come in place %d", st.Tag, next[st.Peer])
				default:
					next[st.Peer]++
					received++
				}
			})
			call()
			finished := c.RunUntil(time.Minute, func() bool { return received == 2*uploads*len(slow) })
			// Each uploader holds the receive once, until it is found to be slow.
			stats, limit := server.Messages.Stats(), time.Duration(len(slow))*150*time.Millisecond
			if !finished || c.Now < 2*time.Second || longest > limit || stats.Prefetched == 0 || stats.UnexpectedBytes != 0 {
				t.Errorf("after %v and %d messages the longest call has taken %v: %+v", c.Now, received, longest, stats)
			}
		})
	}
}

// serveWithExpiry loops on a blocking receive from AnyPeer, whose context lasts for expiry unless that is zero.
func (c *cluster) serveWithExpiry(n *node, buf []byte, expiry time.Duration, handle func(msg.Status)) {
	op, finished := n.Messages.BlockingRecv(msg.Match{Peer: msg.AnyPeer, Tag: msg.AnyTag}, buf), false
	n.watch(op, func(st msg.Status, err error) {
		finished = true
		if err == nil || errors.Is(err, msg.ErrTruncated) {
			handle(st)
		} else if !errors.Is(err, msg.ErrCanceled) {
			c.t.Fatal(err)
		}
		c.serveWithExpiry(n, buf, expiry, handle)
	})
	if expiry > 0 {
		c.At(c.Now+expiry, func() {
			if !finished {
				n.Messages.Expire(op)
				n.Poke()
			}
		})
	}
}

// throttle returns a filter that drops what each of some nodes sends beyond a rate.
func throttle(c *cluster, nodes []*node, bytesPerSecond float64) func(from, to netip.AddrPort, datagram []byte) bool {
	const burst = 20 * time.Millisecond
	busyUntil := map[netip.AddrPort]time.Duration{}
	for _, n := range nodes {
		busyUntil[n.Addr] = 0
	}
	return func(from, _ netip.AddrPort, datagram []byte) bool {
		until, throttled := busyUntil[from]
		if throttled && until <= c.Now+burst {
			busyUntil[from] = max(until, c.Now) + time.Duration(float64(len(datagram))/bytesPerSecond*1e9)
		}
		return until <= c.Now+burst
	}
}

func TestCloseLeavesItsLastMessagesWithAPeerThatComputes(t *testing.T) {
	const count = 300
	c := newCluster(t, 2, withCap(256<<10))
	reader, writer := c.nodes[0], c.nodes[1]
	flood(writer, reader, count, 1000)
	c.finish()
	c.RunFor(time.Millisecond)
	number, waiting := reader.PeerAt(writer.Addr), reader.Messages.Stats().Envelopes
	writer.Close()
	c.RunFor(time.Second)
	if err := writer.Messages.Undelivered(); err != nil || !writer.Ended() || waiting == 0 {
		t.Fatalf("%d messages had no room, and Close has not ended well: %v", waiting, err)
	}
	for tag := range uint64(count) {
		reader.do(reader.Messages.Recv(msg.Match{Peer: number, Tag: tag}, make([]byte, 1000)), nil)
	}
	c.finish()
}

func TestEvictEndsTheWaitOfClose(t *testing.T) {
	c := newCluster(t, 2, withNoRoomForDeparted(1))
	writer := c.nodes[1]
	flood(writer, c.nodes[0], 1, 8)
	c.finish()
	writer.Close()
	c.RunFor(time.Second)
	if err := writer.Messages.Evict(0); err != nil || writer.Ended() {
		t.Fatal(err)
	}
	writer.Poke()
	c.RunFor(time.Second)
	if !writer.Ended() || writer.Messages.Undelivered() == nil {
		t.Error("Close goes on waiting, or does not report the message")
	}
}

// withNoRoomForDeparted is a node whose allowance for departed peers has been used up.
func withNoRoomForDeparted(unexpected int) sim.NodeConfig {
	config := withCap(unexpected)
	config.Limits.Departed = 0
	return config
}
