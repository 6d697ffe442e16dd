package xdpdev

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev/ntuple"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// releaseWait bounds Open's wait for sockets that were closed, or whose process was
	// killed. The kernel frees their queues from a work item, usually in milliseconds.
	releaseWait = time.Second
	// claimWait covers a claim that a dying process, or a child before its exec, still has.
	claimWait = 20 * time.Millisecond
	// shareWait bounds a reattachment's wait for the program, since other jobs queue behind it.
	shareWait = 20 * time.Millisecond
)

var bindBackoff = backoff.Policy{First: time.Millisecond, Max: 16 * time.Millisecond}

// ErrNoQueue says that other endpoints have taken all of an interface's queues.
var ErrNoQueue = errors.New("no free queue")

// An attachment is a device's hold on an interface: the steering program, and the queues to
// which that steers. Its methods may block, so all but counters are the worker's. Those that
// take a queue must run in the device's network namespace.
type attachment struct {
	config     Config // with the port that was picked
	maxPayload int
	socket     *udpdev.Device // the kernel's
	gro        *groSwitch
	routes     *route.Table
	slots      []slot // one for each queue that it may take, from when it first has a program

	port      route.Port
	placement Placement
	active    []*queue

	mu         sync.Mutex   // guards the rest against counters, and is never held across a wait
	program    *bpf.Program // nil while detached
	addrs      []netip.Addr // those that it steers
	pastMissed uint64       // the counts of earlier programs and addresses
}

// A binding is what the data path gets from an attachment.
type binding struct {
	addrs     []netip.Addr
	port      route.Port
	placement Placement
	mode      bpf.Mode
	doorbell  *bpf.Doorbell
	queue     *queue
	// whyGeneric is empty in native mode.
	whyGeneric string
}

// attach joins the program on a port, unless it holds that already, and takes the lowest free
// queue. Only Open may wait for them. After an error it has left no queue taken. It keeps
// the program, or each further attempt would reset the link twice.
func (a *attachment) attach(port route.Port, addrs []netip.Addr, mayWait bool) (binding, error) {
	a.setAddrs(addrs)
	b, err := a.tryAttach(port, mayWait)
	if err == nil {
		return b, nil
	}
	_ = a.unsteerAll() // the first error is the one worth reporting
	if b.queue != nil {
		_, _ = b.queue.close(false)
	}
	return binding{}, err
}

func (a *attachment) tryAttach(port route.Port, mayWait bool) (b binding, err error) {
	a.placement = a.config.place(a.reread(port))
	if a.program == nil {
		if err := a.join(mayWait); err != nil {
			return b, err
		}
	}
	if err := errors.Join(a.makeSlots(), a.gro.setVeto(a, port.GenericOnly)); err != nil {
		return b, err
	}
	// Some drivers give up queues to XDP.
	port.Queues = a.reread(port).Queues
	a.port = port
	b = binding{addrs: a.addrs, port: port, placement: a.placement, mode: a.program.Mode(), whyGeneric: a.whyGeneric()}
	var deadline time.Time
	if mayWait {
		deadline = time.Now().Add(releaseWait)
	}
	b.queue, err = a.takeLowest(deadline)
	if mayWait && errors.Is(err, ErrNoQueue) {
		time.Sleep(claimWait)
		b.queue, err = a.takeLowest(deadline)
	}
	if err != nil {
		return b, err
	}
	b.doorbell, err = a.program.Doorbell(a.flow(a.addrs[0]))
	return b, err
}

func (a *attachment) makeSlots() error {
	for len(a.slots) < a.config.Queues {
		s, err := newSlot()
		if err != nil {
			return err
		}
		a.slots = append(a.slots, s)
		a.socket.WatchSocket(int(s))
	}
	return nil
}

// setAddrs keeps the counts of the addresses that go, which the program will forget.
func (a *attachment) setAddrs(addrs []netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, addr := range a.addrs {
		if a.program != nil && !slices.Contains(addrs, addr) {
			counts, _ := a.program.Counters(a.flow(addr)) // zeros will do
			a.pastMissed += counts.Missed
		}
	}
	a.addrs = addrs
}

// resteer changes the addresses that the active queues take.
func (a *attachment) resteer(addrs []netip.Addr) (err error) {
	a.setAddrs(addrs)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range a.active {
		err = errors.Join(err, a.program.SetFlows(q.id, a.flows()...))
	}
	return err
}

func (a *attachment) withPort(addr netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(addr, a.config.Addr.Port())
}

func (a *attachment) flow(addr netip.Addr) bpf.Flow { return bpf.UDP(a.withPort(addr)) }

func (a *attachment) flows() (flows []bpf.Flow) {
	for _, addr := range a.addrs {
		flows = append(flows, a.flow(addr))
	}
	return flows
}

// reread returns a port as it is now, or as it was if the address has left it.
func (a *attachment) reread(port route.Port) route.Port {
	fresh, err := a.routes.Port(a.addrs[0])
	if err != nil || fresh.Index != port.Index {
		return port
	}
	return fresh
}

func (a *attachment) join(mayWait bool) (err error) {
	p := a.placement
	if err := p.refusal(); err != nil {
		return err
	}
	wildcard := a.config.Addr.Addr().IsUnspecified()
	// Where the link may reset, a device with no queue holds the program until it gets one.
	if wildcard && !p.Resets {
		reserved, err := reserveQueue(p)
		if err != nil {
			return err
		}
		defer func() { _ = reserved.release() }() // it fails only for a descriptor that is not open
	}
	var modes []bpf.Mode
	for _, mode := range p.Modes {
		modes = append(modes, bpf.Mode(mode))
	}
	var program *bpf.Program
	switch {
	case mayWait:
		program, err = bpf.Share(p.Port.Index, modes...)
	case wildcard && p.Resets: // the program that allowed the placement may have gone since
		program, err = bpf.JoinWithin(shareWait, p.Port.Index, modes...)
	default:
		program, err = bpf.ShareWithin(shareWait, p.Port.Index, modes...)
	}
	if errors.Is(err, bpf.ErrDriver) && p.WhyNoFallback != "" {
		return fmt.Errorf("%w; %w: %s", err, ErrDeclined, p.WhyNoFallback)
	}
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.program = program
	a.mu.Unlock()
	if mayWait && p.Resets {
		awaitCarrier(a.routes, p.Port.Index)
	}
	return nil
}

// reserveQueue claims any queue that is free. Loading the program takes the kernel long, and many
// wildcard endpoints may meet their first peers at once. So only those that can have a queue go on.
func reserveQueue(p Placement) (claim, error) {
	mode := cmp.Or(p.Port.Card.Attached, p.Modes[0])
	queues := visibleQueues(p.Port, bpf.Mode(mode))
	for id := range queues {
		c, err := claimQueue(p.Port.Index, id)
		if !errors.Is(err, ErrNoQueue) {
			return c, err
		}
	}
	return -1, allTaken(p.Port, queues)
}

func (a *attachment) whyGeneric() string {
	if a.program.Mode() != bpf.Generic {
		return ""
	}
	return cmp.Or(a.placement.WhyGeneric, a.program.WhyNotNative())
}

// visibleQueues returns on how many queues a program sees the frames of a port.
func visibleQueues(port route.Port, mode bpf.Mode) int {
	if port.Kind == "veth" && mode == bpf.Generic {
		return 1
	}
	return max(port.Queues, 1)
}

func (a *attachment) takeLowest(deadline time.Time) (*queue, error) {
	queues := visibleQueues(a.port, a.program.Mode())
	for id := range queues {
		if q, err := a.take(id, a.slots[0], deadline); !errors.Is(err, ErrNoQueue) {
			return q, err
		}
	}
	return nil, allTaken(a.port, queues)
}

// allTaken returns the ErrNoQueue of a port on which a program sees so many queues.
func allTaken(port route.Port, queues int) error {
	remedy := "`ethtool -L` adds more"
	switch {
	case port.GenericOnly:
		remedy = "an address on a NIC would have that NIC's queues"
	case queues < port.Queues:
		remedy = "XNIC_ATTACH=native would give more, but slow other traffic"
	}
	return fmt.Errorf("%w: the interface has %d, all in use by AF_XDP sockets; %s", ErrNoQueue, queues, remedy)
}

// takeAny takes the first free queue of some, in place of old unless that is nil.
// It returns nil if it can have none.
func (a *attachment) takeAny(ids []int, old *queue) *queue {
	s := a.slots[min(len(a.active), len(a.slots)-1)]
	if old != nil {
		s = old.slot
	}
	for _, id := range ids {
		q, err := a.take(id, s, time.Time{})
		if err != nil {
			continue
		}
		if old != nil {
			_ = a.unsteer(old) // at worst the steering ends with the socket
		}
		return q
	}
	return nil
}

// take opens a queue and steers our addresses to it. If another has it, the error is ErrNoQueue.
func (a *attachment) take(id int, s slot, deadline time.Time) (*queue, error) {
	claim, err := claimQueue(a.port.Index, id)
	if err != nil {
		return nil, err
	}
	socket, err := a.bind(id, deadline)
	if err != nil {
		return nil, errors.Join(err, claim.release())
	}
	q := &queue{socket: socket, id: id, claim: claim, slot: s}
	if err := a.steer(q); err != nil {
		return nil, errors.Join(err, a.unsteer(q), socket.Close(), q.release())
	}
	a.active = append(a.active, q)
	return q, nil
}

func (a *attachment) maxFrame() int {
	return packet.HeaderLen(a.config.Addr.Addr(), a.port.VLAN) + a.maxPayload
}

// bind follows a claim, so a socket that holds the queue is being released, or is not xnic's.
func (a *attachment) bind(id int, deadline time.Time) (socket *xdp.Socket, err error) {
	cfg := xdp.Config{
		Interface: a.port.Index, Queue: id, NoWait: true, MaxFrame: a.maxFrame(),
		ForceCopy: a.config.ForceCopy || a.program.Mode() != bpf.Native || a.placement.WhyCopy != "",
		BusyPoll:  a.config.BusyPoll, PollDriver: a.placement.PollDriver, CardRing: a.placement.Port.Card.ReceiveRing,
		MultiBuffer: a.placement.MultiBuffer,
	}
	err = bindBackoff.Retry(deadline, unix.EBUSY, func() error {
		socket, err = xdp.Open(cfg)
		return err
	})
	if errors.Is(err, unix.EBUSY) {
		return nil, ErrNoQueue
	}
	return socket, err
}

func (a *attachment) steer(q *queue) (err error) {
	nicQueue := ntuple.Queue{Interface: a.port.Index, MAC: a.port.MAC, ID: q.id, Of: visibleQueues(a.port, a.program.Mode())}
	if a.config.Ntuple {
		q.rule, err = ntuple.Steer(nicQueue, a.withPort(a.addrs[0]))
	} else {
		_ = ntuple.Sweep(nicQueue) // a rule that stays does us no harm
	}
	if err != nil {
		return err
	}
	target := bpf.Target{FD: q.socket.FD(), Queue: q.id, MaxFrame: a.maxFrame(), VLAN: a.port.VLAN}
	if a.port.IsMember() { // such a port sees other hosts' frames too
		target.MAC = a.port.Owner.MAC[:]
	}
	zeroCopy, _ := q.socket.ZeroCopy()
	target.ZeroCopy = zeroCopy
	target.Fragments = a.placement.fragmentRule(zeroCopy)
	if zeroCopy {
		q.quota, err = a.program.Quota(q.id)
		if err != nil {
			return err
		}
		q.renewQuota()
	}
	a.mu.Lock()
	q.steered = true
	err = a.program.Steer(a.flow(a.addrs[0]), target)
	if err == nil && len(a.addrs) > 1 {
		err = a.program.SetFlows(q.id, a.flows()...)
	}
	a.mu.Unlock()
	if err != nil {
		return err
	}
	return q.slot.fill(q.socket.FD())
}

// unsteer leaves a queue's future frames to the kernel.
func (a *attachment) unsteer(q *queue) error {
	a.active = slices.DeleteFunc(a.active, func(other *queue) bool { return other == q })
	a.mu.Lock()
	q.steered = false
	err := a.program.Unsteer(q.id)
	a.mu.Unlock()
	if q.rule != nil {
		err = errors.Join(err, a.socket.Net().Do(q.rule.Remove))
	}
	if err != nil {
		return fmt.Errorf("give up queue %d: %w", q.id, err)
	}
	return nil
}

// unsteerAll leaves all future frames to the kernel, but keeps the program, whose going might reset the link.
func (a *attachment) unsteerAll() (err error) {
	for _, q := range slices.Clone(a.active) {
		err = errors.Join(err, a.unsteer(q), q.slot.vacate())
	}
	return errors.Join(err, a.gro.setVeto(a, false))
}

// detach unsteers every queue, and lets go of the program. The sockets stay open.
func (a *attachment) detach() (err error) {
	program := a.program
	if program == nil {
		return nil
	}
	missed := a.counters(nil).Missed
	err = a.unsteerAll()
	a.mu.Lock()
	a.program = nil
	a.pastMissed = missed
	a.mu.Unlock()
	return errors.Join(err, program.Close())
}

// counters returns the program's counts for our addresses. The program forgets a queue that
// is unsteered, so for those among open the socket's own count stands in.
func (a *attachment) counters(open []*queue) (counts bpf.Counters) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.program != nil {
		counts = sumCounters(a.program, a.flows())
	}
	counts.Missed += a.pastMissed
	for _, q := range open {
		if !q.steered {
			counts.Redirected += q.addCounts(new(device.Stats))
		}
	}
	return counts
}

func sumCounters(program *bpf.Program, flows []bpf.Flow) (sum bpf.Counters) {
	for _, flow := range flows {
		counts, _ := program.Counters(flow) // zeros will do
		sum.Redirected += counts.Redirected
		sum.Missed += counts.Missed
		if sum.MissedByQueue == nil {
			sum.MissedByQueue = counts.MissedByQueue
			continue
		}
		for id, missed := range counts.MissedByQueue {
			sum.MissedByQueue[id] += missed
		}
	}
	return sum
}
