package sim_test

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// streamByNumber is stream for programs that look their peer up only once.
func streamByNumber(from, to *node, received *int) {
	data, buf, peer := make([]byte, 100_000), make([]byte, 100_000), from.PeerAt(to.Addr)
	var send, recv func(msg.Status)
	send = func(msg.Status) { from.do(from.Messages.Send(msg.Envelope{Peer: peer}, data), send) }
	recv = func(status msg.Status) {
		*received += status.Len
		to.recv(nil, 0, buf, recv)
	}
	send(msg.Status{})
	recv(msg.Status{})
}

func TestAStreamFollowsAHostThatMoves(t *testing.T) {
	for name, mover := range map[string]int{"the sender": 0, "the receiver": 1} {
		t.Run(name, func(t *testing.T) {
			config := sim.DefaultNode()
			config.Queues = 8 // so that both ends send from ports that do not listen
			c := newCluster(t, 2, config)
			c.Faults.Delay = time.Millisecond
			moving, staying := c.nodes[mover], c.nodes[1-mover]
			received := 0
			c.connect()
			peer, old := staying.PeerAt(moving.Addr), moving.Addr
			streamByNumber(c.nodes[0], c.nodes[1], &received)
			c.RunFor(100 * time.Millisecond)
			if steered, moves := moving.Link.Stats.Steered, staying.Link.Stats.Migrations; steered == 0 || moves != 0 {
				t.Fatalf("%d changes of the source port were taken for %d moves", steered, moves)
			}

			moving.Move(sim.Addr(9))
			c.RunUntil(c.Now+time.Second, func() bool { return staying.Link.Stats.Migrations > 0 })
			before := received
			c.RunFor(100 * time.Millisecond)
			_, open := staying.Route(peer)
			if received == before || !open || staying.Messages.Addr(peer) != moving.Addr.String() {
				t.Errorf("%d bytes came after the move, and the peer is at %s", received-before, staying.Messages.Addr(peer))
			}
			if here, there := staying.PeersAt(moving.Addr), staying.PeersAt(old); !slices.Equal(here, []int{peer}) || len(there) != 0 {
				t.Errorf("the peers at the new address are %v, and at the old one %v", here, there)
			}
		})
	}
}

func TestAHostMovesToAPathWithASmallerMTU(t *testing.T) {
	c := newCluster(t, 2, sim.DefaultNode())
	c.connect()
	received := 0
	streamByNumber(c.nodes[0], c.nodes[1], &received)
	c.RunUntil(c.Now+time.Second, func() bool { return c.nodes[0].Link.Stats.BulkSent > 0 })
	c.nodes[0].Move(sim.Addr(9))
	c.MaxPayload = 1000
	if !c.RunUntil(c.Now+5*time.Second, func() bool { return received > 0 }) {
		t.Errorf("nothing has arrived: %+v", c.nodes[1].Link.Stats)
	}
}

func TestAFirewallThatRejectsGSOBatchesLosesNoPeerEvenAPausedOne(t *testing.T) {
	c := newCluster(t, 2, sim.DefaultNode())
	c.GSO = true
	from, to := c.nodes[0], c.nodes[1]
	c.connect()
	c.RejectGSO(to.Addr.Addr())
	to.Pause(5 * time.Second)
	for _, size := range []int{30_000, 1 << 20} {
		from.send(to, 0, make([]byte, size), nil)
		to.recv(from, 0, make([]byte, size), nil)
	}
	c.finish()
	if sent, arrived := from.Link.Stats.InTrains, to.Link.Stats.FromTrains; sent == 0 || arrived != 0 {
		t.Errorf("%d packets were sent in batches, and %d of those arrived", sent, arrived)
	}
}

// The batches of a stream use up the host's allowance of ICMP errors before any probe is sent.
func TestAKilledPeerIsReportedWithinASecond(t *testing.T) {
	for name, streaming := range map[string]bool{"while idle": false, "during a stream of GSO batches": true} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2, sim.DefaultNode())
			c.GSO, c.ICMPErrors = true, true
			survivor, victim := c.nodes[0], c.nodes[1]
			c.connect()
			peer := survivor.PeerAt(victim.Addr)
			if streaming {
				survivor.watch(survivor.Messages.Send(msg.Envelope{Peer: peer}, make([]byte, 16<<20)), func(msg.Status, error) {})
				victim.recv(survivor, 0, make([]byte, 16<<20), nil)
				c.RunUntil(c.Now+time.Second, func() bool { return victim.Link.Stats.FromTrains > 1000 })
			}
			var failure error
			survivor.watch(survivor.Messages.Recv(msg.Match{Peer: peer}, nil), func(_ msg.Status, err error) { failure = err })
			victim.Kill()
			c.RunFor(time.Second)
			if !errors.Is(failure, msg.ErrPeerLost) {
				t.Errorf("after a second the receive has %v", failure)
			}
		})
	}
}

// connectAmong dials the addresses of one name, and returns the peer and the outcome.
func (c *cluster) connectAmong(from *node, addrs ...netip.AddrPort) (peer int, outcome error) {
	c.t.Helper()
	peer, _ = from.PeerAmong(addrs)
	from.watch(from.Messages.Ping(peer), func(_ msg.Status, err error) { outcome = err })
	c.finish()
	return peer, outcome
}

func TestEachAddressOfANameIsTried(t *testing.T) {
	config := sim.DefaultNode()
	config.PeerTimeout = 8 * time.Second
	closed, silent, alsoSilent := sim.Addr(7), sim.Addr(8), sim.Addr(9)
	start := func(t *testing.T) (c *cluster, client, server *node) {
		c = newCluster(t, 2, config)
		c.ICMPErrors = true
		c.Filter = func(_, to netip.AddrPort, _ []byte) bool { return to != silent && to != alsoSilent }
		return c, c.nodes[0], c.nodes[1]
	}
	t.Run("the last answers", func(t *testing.T) {
		c, client, server := start(t)
		peer, err := c.connectAmong(client, closed, silent, server.Addr)
		if err != nil || c.Now > time.Second/2 || client.Messages.Addr(peer) != server.Addr.String() {
			t.Fatalf("after %v the peer is at %s: %v", c.Now, client.Messages.Addr(peer), err)
		}
		if again, _ := c.connectAmong(client, closed, silent, server.Addr); again != peer || client.Link.Len() != 1 {
			t.Errorf("the name stands for %d and then for %d, with %d connections", peer, again, client.Link.Len())
		}
	})
	t.Run("one is slow", func(t *testing.T) {
		c, client, server := start(t)
		c.Faults.Delay = 200 * time.Millisecond
		if _, err := c.connectAmong(client, server.Addr, silent); err != nil {
			t.Error(err)
		}
	})
	t.Run("none answers", func(t *testing.T) {
		c, client, _ := start(t)
		_, err := c.connectAmong(client, silent, closed, alsoSilent)
		if !errors.Is(err, link.ErrRefused) || c.Now > config.PeerTimeout+time.Second || client.Link.Len() != 0 {
			t.Fatalf("after %v, with %d connections left: %v", c.Now, client.Link.Len(), err)
		}
		for _, addr := range []netip.AddrPort{closed, silent, alsoSilent} {
			if !strings.Contains(err.Error(), addr.String()) {
				t.Errorf("%q does not name %v", err, addr)
			}
		}
	})
}
