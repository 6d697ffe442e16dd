package bpf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"

	"github.com/cilium/ebpf"
)

const (
	maxQueues = len(steerMisses{}.ByQueue)
	maxVLAN   = 4094

	// MaxFlows is how many flows one target can take.
	MaxFlows = len(steerOwner{}.Flows)
)

// A Target is an AF_XDP socket that takes a flow's frames.
type Target struct {
	FD    int
	Queue int // the one that the socket is bound to
	// MaxFrame is the length beyond which frames go to the kernel. It should be at
	// most what the socket can receive, and at most the MTU plus Ethernet's header.
	MaxFrame int
	// VLAN is the one 802.1Q id that frames may be tagged with, or zero for none.
	// Those with no tag are always taken, since most cards strip it.
	VLAN uint16
	// MAC, if set, leaves frames for other Ethernet addresses to the kernel.
	// Set it on a bridge's port, which sees those of other hosts.
	MAC net.HardwareAddr
	// ZeroCopy says that all of the queue's frames arrive in the socket's buffers. The flow's
	// then go to the kernel while the queue's [Quota] is used up.
	ZeroCopy  bool
	Fragments FragmentRule
}

// A FragmentRule says what becomes of a frame that lies in several of the driver's buffers.
type FragmentRule uint8

// The rules have the same values in steer.c.
const (
	// PassFragments leaves every such frame to the kernel.
	PassFragments FragmentRule = iota
	// TakeFragments redirects those of the flow. Use it only in copy mode, and from
	// Linux 6.6: older kernels would drop them.
	TakeFragments
	// DropFragments drops all on the queue, whoever they are for. It is for a zero-copy socket
	// whose MTU fits one buffer. ice and i40e accept frames beyond the MTU, and in most kernels
	// corrupt memory when they pass one of several zero-copy buffers.
	DropFragments
)

func checkQueue(queue int) error {
	if queue < 0 || queue >= maxQueues {
		return fmt.Errorf("bpf: cannot steer to queue %d; use one from 0 to %d", queue, maxQueues-1)
	}
	return nil
}

func (to Target) check() error {
	switch {
	case to.MaxFrame <= 0 || to.MaxFrame > math.MaxUint16:
		return fmt.Errorf("bpf: MaxFrame is %d; set it to the longest frame that the socket should get", to.MaxFrame)
	case to.VLAN > maxVLAN:
		return fmt.Errorf("bpf: there is no VLAN %d; use one from 1 to %d, or 0 for none", to.VLAN, maxVLAN)
	case len(to.MAC) != 0 && len(to.MAC) != 6:
		return fmt.Errorf("bpf: %v is not an Ethernet address; give six bytes or none", to.MAC)
	}
	return checkQueue(to.Queue)
}

func (to Target) owner(flow steerFlow) steerOwner {
	owner := steerOwner{MaxFrame: uint16(to.MaxFrame), ZeroCopy: to.ZeroCopy, Fragments: uint8(to.Fragments)}
	owner.setFlows([]steerFlow{flow})
	owner.L2.Vlan = to.VLAN
	for i := range len(to.MAC) / 2 {
		owner.L2.Mac[i] = binary.NativeEndian.Uint16(to.MAC[2*i:])
	}
	return owner
}

func (o *steerOwner) setFlows(flows []steerFlow) {
	for i := range o.Flows {
		o.Flows[i] = flows[0]
	}
	copy(o.Flows[:], flows)
}

// Steer redirects a flow's frames on the target's queue, until Unsteer, until its
// socket is closed or until the queue is given to another flow. A flow can have a
// target on every queue.
func (p *Program) Steer(flow Flow, to Target) error {
	if err := flow.check(); err != nil {
		return err
	}
	if err := to.check(); err != nil {
		return err
	}
	owner := to.owner(flow.key)
	err := p.occupy(uint32(to.Queue), owner, uint32(to.FD))
	if err == nil {
		err = p.countMisses(owner)
	}
	if err != nil {
		return fmt.Errorf("bpf: steer to the AF_XDP socket on queue %d: %w", to.Queue, err)
	}
	return nil
}

// SetFlows replaces the flows of the target that the caller has steered to on a queue. They must
// have one port, as an endpoint's addresses do. [Program.Counters] counts under the first all that the target gets.
func (p *Program) SetFlows(queue int, flows ...Flow) error {
	if len(flows) == 0 || len(flows) > MaxFlows {
		return fmt.Errorf("bpf: cannot steer %d flows to one queue; give from 1 to %d", len(flows), MaxFlows)
	}
	var keys []steerFlow
	for _, flow := range flows {
		if err := flow.check(); err != nil {
			return err
		}
		if flow.key.Port != flows[0].key.Port {
			return errors.New("bpf: cannot steer several ports to one queue; give each port a queue")
		}
		keys = append(keys, flow.key)
	}
	if err := p.setFlows(uint32(queue), keys); err != nil {
		return fmt.Errorf("bpf: change the flows of queue %d: %w", queue, err)
	}
	return nil
}

func (p *Program) setFlows(queue uint32, flows []steerFlow) error {
	owned, err := p.owns(queue)
	if !owned {
		return cmp.Or(err, errors.New("it has no target of the caller's; call Steer first"))
	}
	var owner steerOwner
	if err := p.objects.Xnic5Owners.Lookup(queue, &owner); err != nil {
		return err
	}
	owner.setFlows(flows)
	if err := p.objects.Xnic5Owners.Put(queue, owner); err != nil {
		return err
	}
	p.queues[queue] = flows[0]
	return p.countMisses(owner)
}

// occupy needs no lock against other processes: the kernel binds one socket to a queue.
func (p *Program) occupy(queue uint32, owner steerOwner, fd uint32) error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	var previous steerOwner
	if err := p.objects.Xnic5Owners.Lookup(queue, &previous); err != nil {
		return err
	}
	// The count starts before the socket can get a frame.
	if err := p.objects.Xnic5Hits.Put(queue, make([]uint64, cpus)); err != nil {
		return err
	}
	// The owner goes in first, or the socket would get the flow of one that has died.
	if err := p.objects.Xnic5Owners.Put(queue, owner); err != nil {
		return err
	}
	if err := p.objects.Xnic5Sockets.Put(queue, fd); err != nil {
		return errors.Join(err, p.objects.Xnic5Owners.Put(queue, previous))
	}
	p.queues[queue] = owner.Flows[0]
	return nil
}

// Unsteer leaves a queue's frames to the kernel again. Call it before closing the
// socket, after which the queue may be another's. It does nothing to a queue that
// the caller has not steered to.
func (p *Program) Unsteer(queue int) error {
	key := uint32(queue)
	owned, err := p.owns(key)
	if owned {
		err = errors.Join(p.objects.Xnic5Sockets.Delete(key), p.objects.Xnic5Owners.Put(key, steerOwner{}))
	}
	if err != nil {
		return fmt.Errorf("bpf: stop steering to queue %d: %w", queue, err)
	}
	delete(p.queues, key)
	return nil
}

// owns reports whether a queue still has the flow that the caller steered to it.
func (p *Program) owns(queue uint32) (bool, error) {
	flow, ok := p.queues[queue]
	if !ok {
		return false, nil
	}
	var owner steerOwner
	err := p.objects.Xnic5Owners.Lookup(queue, &owner)
	return err == nil && owner.Flows[0] == flow, err
}
