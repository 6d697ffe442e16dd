package sim_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/msg"
)

// A cluster is simulated hosts whose programs are callbacks.
type cluster struct {
	*sim.Network
	t     *testing.T
	nodes []*node
}

type node struct {
	*sim.Node
	t       *testing.T
	then    map[uint64]func(msg.Status, error)
	cookies uint64
}

const oneWay = 10 * time.Microsecond

func newCluster(t *testing.T, hosts int, config sim.NodeConfig) *cluster {
	t.Helper()
	c := &cluster{Network: sim.NewNetwork(rand.New(rand.NewPCG(1, 2)), sim.Faults{Delay: oneWay}), t: t}
	for i := range hosts {
		c.add(sim.Addr(i), config)
	}
	return c
}

func (c *cluster) add(addr netip.AddrPort, config sim.NodeConfig) *node {
	n := &node{Node: c.Start(addr, config), t: c.t, then: map[uint64]func(msg.Status, error){}}
	n.Program = n.collect
	c.nodes = append(c.nodes, n)
	return n
}

func (n *node) collect() {
	for op, cookie := n.Messages.NextCompleted(); op != nil; op, cookie = n.Messages.NextCompleted() {
		status, err := op.Result()
		n.Messages.Release(op)
		then := n.then[cookie]
		delete(n.then, cookie)
		then(*status, err)
	}
	n.Uncork()
}

// watch calls then with the result of op.
func (n *node) watch(op *msg.Op, then func(msg.Status, error)) {
	n.cookies++
	n.then[n.cookies] = then
	n.Messages.Notify(op, n.cookies)
	n.Poke()
}

// do calls then, if it is not nil, when op has succeeded.
func (n *node) do(op *msg.Op, then func(msg.Status)) {
	n.watch(op, func(status msg.Status, err error) {
		if err != nil {
			n.t.Fatalf("%v: %v", n.Addr, err)
		}
		if then != nil {
			then(status)
		}
	})
}

func (n *node) send(to *node, tag uint64, data []byte, then func(msg.Status)) {
	n.do(n.Messages.Send(msg.Envelope{Peer: n.PeerAt(to.Addr), Tag: tag}, data), then)
}

// recv receives from a node or, for nil, from any.
func (n *node) recv(from *node, tag uint64, buf []byte, then func(msg.Status)) {
	peer := msg.AnyPeer
	if from != nil {
		peer = n.PeerAt(from.Addr)
	}
	n.do(n.Messages.Recv(msg.Match{Peer: peer, Tag: tag}, buf), then)
}

// finish runs until every operation has.
func (c *cluster) finish() {
	c.t.Helper()
	idle := func() bool {
		for _, n := range c.nodes {
			if len(n.then) > 0 {
				return false
			}
		}
		return true
	}
	if !c.RunUntil(c.Now+20*time.Second, idle) {
		for _, n := range c.nodes {
			c.t.Errorf("%v has %d operations pending: %+v", n.Addr, len(n.then), n.Messages.Stats())
		}
		c.t.FailNow()
	}
}

// connect connects every other node to the first, and lets the network fall silent.
func (c *cluster) connect() {
	c.t.Helper()
	for _, n := range c.nodes[1:] {
		n.do(n.Messages.Ping(n.PeerAt(c.nodes[0].Addr)), nil)
	}
	c.finish()
	c.RunFor(time.Millisecond)
}

// stream keeps depth messages of size on their way, and adds their bytes to *received.
func stream(from, to *node, size, depth int, received *int) {
	data, buf := make([]byte, size), make([]byte, size)
	var send, recv func(msg.Status)
	send = func(msg.Status) { from.send(to, 0, data, send) }
	recv = func(st msg.Status) {
		*received += st.Len
		to.recv(from, 0, buf, recv)
	}
	for range depth {
		send(msg.Status{})
		recv(msg.Status{})
	}
}
