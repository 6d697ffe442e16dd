package bpf

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
)

// Counters says what became of a flow's frames.
type Counters struct {
	Redirected uint64 // handed to its present targets
	Missed     uint64 // left to the kernel, since they came on a queue with no target
	// MissedByQueue divides Missed by the queue of arrival. It has an element for
	// every queue that can be steered to.
	MissedByQueue []uint64
}

// Counters returns the counts for a flow since the caller first steered it. The misses
// of a flow that is left with no target may start again from zero.
func (p *Program) Counters(flow Flow) (Counters, error) {
	misses := new(steerMisses)
	if err := p.objects.Xnic5Misses.Lookup(flow.key, misses); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return Counters{}, fmt.Errorf("bpf: read a flow's misses: %w", err)
	}
	counters := Counters{Missed: sum(misses.ByQueue[:]), MissedByQueue: misses.ByQueue[:]}
	for queue, steered := range p.queues {
		if steered != flow.key {
			continue
		}
		hits, err := p.hits(queue)
		if err != nil {
			return Counters{}, fmt.Errorf("bpf: read the count of queue %d: %w", queue, err)
		}
		counters.Redirected += hits
	}
	return counters, nil
}

func (p *Program) hits(queue uint32) (uint64, error) {
	if owned, err := p.owns(queue); !owned {
		return 0, err
	}
	var perCPU []uint64
	err := p.objects.Xnic5Hits.Lookup(queue, &perCPU)
	return sum(perCPU), err
}

func sum(counts []uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// countMisses starts the count for the flows that have just been given a queue. The first
// time, it overwrites what an earlier process on the same port may have left.
func (p *Program) countMisses(owner steerOwner) error {
	if err := p.sweep(); err != nil {
		return err
	}
	for _, flow := range slices.Compact(owner.Flows[:]) {
		flags := ebpf.UpdateAny
		if p.flows[flow] {
			flags = ebpf.UpdateNoExist
		}
		err := p.objects.Xnic5Misses.Update(flow, &steerMisses{L2: owner.L2}, flags)
		if err != nil && !errors.Is(err, ebpf.ErrKeyExist) {
			return err
		}
		p.flows[flow] = true
	}
	return nil
}

// sweep drops the counts of flows that own no queue, so that however many processes
// are killed, they leave at most MaxFlows counts a queue. A flow gets its queue before its
// count, so reading the counts first spares those that others are adding.
func (p *Program) sweep() error {
	orphans, err := p.countedFlows()
	if err != nil || len(orphans) == 0 {
		return err
	}
	owners := make([]steerOwner, maxQueues)
	_, err = p.objects.Xnic5Owners.BatchLookup(new(ebpf.MapBatchCursor), make([]uint32, maxQueues), owners, nil)
	if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return err
	}
	for _, owner := range owners {
		for _, flow := range owner.Flows {
			delete(orphans, flow)
		}
	}
	for flow := range orphans {
		if err := p.objects.Xnic5Misses.Delete(flow); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
	}
	return nil
}

func (p *Program) countedFlows() (map[steerFlow]bool, error) {
	flows := map[steerFlow]bool{}
	var flow steerFlow
	err := p.objects.Xnic5Misses.NextKey(nil, &flow)
	// The walk starts over whenever another process deletes its place, so it is bounded.
	for steps := p.objects.Xnic5Misses.MaxEntries(); err == nil && steps > 0; steps-- {
		flows[flow] = true
		err = p.objects.Xnic5Misses.NextKey(flow, &flow)
	}
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		err = nil
	}
	return flows, err
}
