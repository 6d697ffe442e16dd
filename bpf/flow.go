package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ViaKernel is the bit of a datagram's first byte that makes the program leave it
// to the kernel, where it can be merged with others by GRO.
const ViaKernel = 0x20

// A Flow is the traffic that one endpoint receives.
type Flow struct {
	key steerFlow
	err error // why it cannot be steered
}

// UDP is the flow of datagrams to an IPv4 address and port. The kernel still gets
// those that are empty, malformed, fragmented, marked [ViaKernel] or have IP
// options, so hold a UDP socket on the port too. Nothing checks the UDP checksum
// of the others.
func UDP(to netip.AddrPort) Flow {
	if !to.Addr().Unmap().Is4() || to.Port() == 0 {
		return Flow{err: fmt.Errorf("bpf: cannot steer %v: it takes an IPv4 address and a port", to)}
	}
	key := steerFlow{Port: bigEndian(to.Port()), EtherType: bigEndian(unix.ETH_P_IP)}
	addr := to.Addr().As16()
	for i := range key.Addr {
		key.Addr[i] = binary.NativeEndian.Uint32(addr[4*i:])
	}
	return Flow{key: key}
}

// EtherType is the flow of all frames of one type, such as 0x88b5, which is set
// aside for experiments. The host cannot spare IPv4, IPv6 or ARP.
func EtherType(etherType uint16) Flow {
	switch etherType {
	case 0, unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_ARP:
		return Flow{err: fmt.Errorf("bpf: cannot take EtherType %#04x from the kernel; pick another, such as 0x88b5", etherType)}
	}
	return Flow{key: steerFlow{EtherType: bigEndian(etherType)}}
}

func bigEndian(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}

// A Target is an AF_XDP socket that takes a flow's frames.
type Target struct {
	FD    int
	Queue int // the one that the socket is bound to
	// MaxFrame is the length beyond which frames go to the kernel. It should be at
	// most what the socket can receive, and at most the MTU plus Ethernet's header.
	MaxFrame int
}

// Steer redirects a flow's frames on the target's queue, until its socket is closed
// or the queue is given to another flow. A flow can have a target on every queue.
func (p *Program) Steer(flow Flow, to Target) error {
	if flow.err != nil {
		return flow.err
	}
	if flow.key == (steerFlow{}) {
		return errors.New("bpf: cannot steer the zero Flow; make one with UDP or EtherType")
	}
	if queues := int(p.objects.Xnic1Owners.MaxEntries()); to.Queue < 0 || to.Queue >= queues {
		return fmt.Errorf("bpf: cannot steer to queue %d; use one from 0 to %d", to.Queue, queues-1)
	}
	if to.MaxFrame <= 0 || to.MaxFrame > math.MaxUint16 {
		return fmt.Errorf("bpf: MaxFrame is %d; set it to the longest frame that the socket should get", to.MaxFrame)
	}
	if err := p.steer(flow.key, to); err != nil {
		return fmt.Errorf("bpf: steer to the AF_XDP socket on queue %d: %w", to.Queue, err)
	}
	return nil
}

func (p *Program) steer(flow steerFlow, to Target) error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	queue, zeros := uint32(to.Queue), make([]uint64, cpus)
	if err := p.objects.Xnic1Sockets.Put(queue, uint32(to.FD)); err != nil {
		return err
	}
	if err := p.objects.Xnic1Misses.Update(flow, zeros, ebpf.UpdateNoExist); err != nil && !errors.Is(err, ebpf.ErrKeyExist) {
		return err
	}
	if err := p.objects.Xnic1Hits.Put(queue, zeros); err != nil {
		return err
	}
	p.queues[queue] = flow
	return p.objects.Xnic1Owners.Put(queue, steerOwner{Flow: flow, MaxFrame: uint32(to.MaxFrame)})
}

// Counters says what became of a flow's frames.
type Counters struct {
	Redirected uint64 // handed to its present targets
	Missed     uint64 // left to the kernel, since they came on a queue with no target
}

// Counters returns the counts for a flow that has been steered.
func (p *Program) Counters(flow Flow) (Counters, error) {
	var counters Counters
	var perCPU []uint64
	if err := p.objects.Xnic1Misses.Lookup(flow.key, &perCPU); err != nil {
		return Counters{}, fmt.Errorf("bpf: read a flow's misses: %w", err)
	}
	counters.Missed = sum(perCPU)
	for queue, owner := range p.queues {
		if owner != flow.key {
			continue
		}
		if err := p.objects.Xnic1Hits.Lookup(queue, &perCPU); err != nil {
			return Counters{}, fmt.Errorf("bpf: read the count of queue %d: %w", queue, err)
		}
		counters.Redirected += sum(perCPU)
	}
	return counters, nil
}

func sum(counts []uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}
