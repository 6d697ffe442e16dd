package sim

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// stepTime is how long a node takes between two steps when it has more to send.
const stepTime = time.Microsecond

// A NodeConfig describes a process.
type NodeConfig struct {
	Limits      msg.Limits
	Trusted     bool
	MaxPayload  int
	Backlog     int
	Queues      int // of its card, of which it reads the first directly
	Frames      int // how many packets its device takes in one step
	PeerTimeout time.Duration
	Sleepy      float64 // the share of its steps that are those of a driver which sleeps between messages

	// The rest give the process a CPU of finite speed. Each is zero for no cost, or no limit.
	ReceiveBatch    int           // how many datagrams it reads in one step
	DatagramTime    time.Duration // for each that it receives or sends
	KeyExchangeTime time.Duration // for each that it begins
}

// DefaultNode returns the settings of an ordinary endpoint.
func DefaultNode() NodeConfig {
	return NodeConfig{Limits: msg.DefaultLimits(), MaxPayload: 1472, Backlog: 1024, Frames: link.Batch, PeerTimeout: 30 * time.Second}
}

// A Node is a process with one endpoint, and that endpoint's device.
type Node struct {
	*proto.Stack
	Addr netip.AddrPort
	// Program runs in every step, between receiving and transmitting.
	Program func()
	// Held counts the received frames that are on loan.
	Held int
	// ExtraPorts counts the extra source ports that are in use, and RSSMiss the
	// datagrams that missed its queue.
	ExtraPorts, RSSMiss int
	// Hash is the key of its card's hash, which with zero ignores ports and never hits.
	Hash uint64
	// Spoils, if set, says which sizes its driver spoils, of what does not go through its kernel.
	Spoils func(size int) bool

	network     *Network
	config      NodeConfig
	inbox       []device.Datagram
	kept        []*frame // of the batch being received
	arena       []byte   // of the frames that Reserve lends
	ports       map[portKey]*extraPort
	framesLeft  int
	stepAt      time.Duration
	stepFunc    func() // step, bound once, since each binding allocates
	pausedUntil time.Duration
	spent       time.Duration             // of CPU time, in this step
	callbacks   []func(msg.Status, error) // by cookie
	closing     bool
	ended       bool
}

// Start starts a process on a host that has none.
func (n *Network) Start(addr netip.AddrPort, config NodeConfig) *Node {
	node := &Node{Addr: addr, network: n, config: config, ports: map[portKey]*extraPort{}, stepAt: link.Never, Hash: 1}
	var err error
	node.Stack, err = proto.New(addr, node, link.Config{
		Trusted: config.Trusted, Name: addr.String(), MaxPayload: config.MaxPayload, Backlog: config.Backlog, Queues: config.Queues,
		MaxPeers: 1 << 16, PeerTimeout: config.PeerTimeout, Random: node.fillRandom, FakeKeyExchange: n.fakeKeyExchange,
	}, config.Limits, func(msg.Event) {})
	if err != nil {
		panic(err) // only a host without AES-GCM makes it fail
	}
	node.Keep = node.keep
	node.stepFunc = node.step
	n.nodes[addr] = node
	return node
}

// ephemeralLen is the size of an X25519 key, by which a key exchange shows among the random draws.
const ephemeralLen = 32

func (p *Node) fillRandom(b []byte) {
	if len(b) == ephemeralLen {
		p.spent += p.config.KeyExchangeTime
	}
	for i := range b {
		b[i] = byte(p.network.random.Uint32())
	}
}

// PeerAt returns the node's number for the process at addr.
func (p *Node) PeerAt(addr netip.AddrPort) int {
	if addr == p.Addr { // the stack does not know where it has moved to
		return p.Self()
	}
	number, _ := p.Peer(addr)
	return number
}

// notify has collect call then with the result of op.
func (p *Node) notify(op *msg.Op, then func(msg.Status, error)) {
	p.Messages.Notify(op, uint64(len(p.callbacks)))
	p.callbacks = append(p.callbacks, then)
}

func (p *Node) collect() {
	for op, cookie := p.Messages.NextCompleted(); op != nil; op, cookie = p.Messages.NextCompleted() {
		status, err := op.Result()
		p.Messages.Release(op)
		then := p.callbacks[cookie]
		p.callbacks[cookie] = nil
		then(*status, err)
	}
}

// Poke has the node make a step, as it must after its stack has been called.
func (p *Node) Poke() { p.stepBy(p.network.Now) }

// Pause freezes the process, as SIGSTOP does.
func (p *Node) Pause(d time.Duration) { p.pausedUntil = max(p.pausedUntil, p.network.Now+d) }

// Kill ends the process without a word.
func (p *Node) Kill() {
	if !p.ended {
		p.ended = true
		delete(p.network.nodes, p.Addr)
	}
}

// Close starts closing the endpoint, unless that has begun. The process ends when it has finished.
func (p *Node) Close() {
	if p.ended || p.closing {
		return
	}
	p.closing = true
	p.Shutdown(p.network.Now)
	p.Poke()
}

// Ended reports whether the process has been killed, or has finished closing.
func (p *Node) Ended() bool { return p.ended }

// missesQueue reports whether the card puts what comes from a port on another queue than ours.
func (p *Node) missesQueue(port uint16) bool {
	return p.config.Queues > 1 && (p.Hash == 0 || rand.NewPCG(p.Hash, uint64(port)).Uint64()%uint64(p.config.Queues) != 0)
}

func (p *Node) enqueue(d device.Datagram) {
	d.RSSMiss = p.missesQueue(d.Peer.Port())
	if d.RSSMiss {
		p.RSSMiss++
	}
	if len(p.inbox) < p.config.Backlog {
		p.inbox = append(p.inbox, d)
		p.Poke()
	}
}

func (p *Node) stepBy(at time.Duration) {
	at = max(at, p.pausedUntil, p.network.Now)
	if at < p.stepAt {
		p.stepAt = at
		p.network.At(at, p.stepFunc)
	}
}

func (p *Node) step() {
	now := p.network.Now
	if p.ended || now != p.stepAt {
		return
	}
	p.stepAt = link.Never
	if now < p.pausedUntil {
		p.Poke()
		return
	}
	p.receiveBatch()
	p.Tick(now)
	p.Link.Unhurried = p.config.Sleepy > 0 && p.network.chance(p.config.Sleepy)
	if p.Link.Unhurried {
		p.Link.Settle(now)
	}
	if p.Program != nil {
		p.Program()
	}
	p.framesLeft = p.config.Frames
	if p.network.chance(0.5) {
		p.Link.SendEarly()
	}
	moved := p.Transmit(now)
	p.Pause(p.spent)
	p.spent = 0
	switch {
	case p.closing && p.Finished():
		p.Kill()
	case moved || p.Pending() || len(p.inbox) > 0:
		p.stepBy(now + stepTime)
	default:
		p.stepBy(p.Deadline())
	}
}

func (p *Node) receiveBatch() {
	count := len(p.inbox)
	if p.config.ReceiveBatch > 0 {
		count = min(count, p.config.ReceiveBatch)
	}
	if count > 0 {
		p.receive(p.inbox[:count])
	}
	p.spent += time.Duration(count) * p.config.DatagramTime
	p.inbox = slices.Delete(p.inbox, 0, count)
}
