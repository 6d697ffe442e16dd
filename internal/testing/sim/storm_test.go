package sim_test

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

// busyServer has the costs of one core on a kernel socket, whose queue is that of an
// unprivileged process. BenchmarkKeyExchange in proto/link measures the largest.
func busyServer() sim.NodeConfig {
	config := sim.DefaultNode()
	config.Backlog = 512
	config.ReceiveBatch = 16
	config.DatagramTime = 2 * time.Microsecond
	config.KeyExchangeTime = 200 * time.Microsecond
	return config
}

// echo has a node answer every message.
func (n *node) echo() {
	n.watch(n.Messages.Recv(msg.Match{Peer: msg.AnyPeer}, nil), func(status msg.Status, err error) {
		if err == nil {
			n.watch(n.Messages.Send(msg.Envelope{Peer: status.Peer}, nil), func(msg.Status, error) {})
		}
		n.echo()
	})
}

// call has a node call a server until it is answered, connecting again after each loss.
func (n *node) call(server *node, answered func()) {
	peer := n.PeerAt(server.Addr)
	n.watch(n.Messages.Send(msg.Envelope{Peer: peer}, nil), func(msg.Status, error) {})
	n.watch(n.Messages.Recv(msg.Match{Peer: peer}, nil), func(_ msg.Status, err error) {
		if err != nil {
			n.call(server, answered)
			return
		}
		answered()
	})
}

// serveAll has each client make a call at the same moment, and returns how long the last took.
func (c *cluster) serveAll(server *node, clients []*node, limit time.Duration) time.Duration {
	c.t.Helper()
	start, served := c.Now, 0
	for _, client := range clients {
		client.call(server, func() { served++ })
	}
	if !c.RunUntil(start+limit, func() bool { return served == len(clients) }) {
		c.t.Fatalf("%d of %d clients were served in %v: %+v", served, len(clients), limit, server.Link.Stats)
	}
	return c.Now - start
}

func TestADialStormIsServedAndSoIsTheOneAfterARestart(t *testing.T) {
	const limit = 2 * time.Second
	c := newCluster(t, 5001, sim.DefaultNode())
	regular, clients := c.nodes[0], c.nodes[1:]
	server := c.add(sim.Addr(len(c.nodes)), busyServer())
	server.echo()
	c.serveAll(server, []*node{regular}, limit)

	// A client that is already connected calls all through the storm.
	var slowest time.Duration
	var again func()
	calledAt, storming := c.Now, true
	again = func() {
		slowest = max(slowest, c.Now-calledAt)
		calledAt = c.Now
		if storming {
			regular.call(server, again)
		}
	}
	again()
	took := c.serveAll(server, clients, limit)
	storming = false
	t.Logf("the first dials took %v, and the slowest call beside them %v", took, slowest)
	// The first hellos come all at once and overflow the queue, which may cost it a few probes.
	if slowest > 100*time.Millisecond {
		t.Errorf("a call on an open connection took %v", slowest)
	}

	c.RunFor(100 * time.Millisecond)
	server.Kill()
	server = c.add(server.Addr, busyServer())
	server.echo()
	t.Logf("after the restart they took %v", c.serveAll(server, clients, limit))
}
