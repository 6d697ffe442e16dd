package hosts

import (
	"fmt"
	"slices"
)

// A Placement is an order in which ranks go to hosts. The zero value is Block.
type Placement string

const (
	// Block keeps consecutive ranks together.
	Block Placement = "block"

	// Cyclic gives ranks to the hosts round-robin, one at a time.
	Cyclic Placement = "cyclic"
)

// Place returns, for each rank, the index of its host. If ranks is 0 there is
// one for each slot, and a host that states no slots has one.
//
// If no host states its slots, the ranks are spread evenly. Otherwise they fill
// the slots, and further ranks start over, passing by hosts at their MaxSlots.
func Place(hosts []Host, ranks int, how Placement) ([]int, error) {
	if how != "" && how != Block && how != Cyclic {
		return nil, fmt.Errorf("unknown placement %q: use %s or %s", how, Block, Cyclic)
	}
	ranks, err := jobSize(hosts, ranks)
	if err != nil {
		return nil, err
	}
	p := placer{ranks: ranks, hostOfRank: make([]int, 0, ranks)}
	open := capacitiesOf(hosts, ranks)
	for len(p.hostOfRank) < ranks {
		if len(open) == 0 {
			return nil, fmt.Errorf("max_slots allows %d ranks, not %d: start fewer, or add hosts", len(p.hostOfRank), ranks)
		}
		if how == Cyclic {
			p.fillRoundRobin(open)
		} else {
			p.fillInOrder(open)
		}
		open = slices.DeleteFunc(open, func(s *capacity) bool { return s.allowed == 0 })
	}
	return p.hostOfRank, nil
}

// WithSlots returns a copy of hosts in which each has so many slots.
func WithSlots(hosts []Host, slots int) ([]Host, error) {
	hosts = slices.Clone(hosts)
	for i := range hosts {
		hosts[i].Slots = slots
		if err := hosts[i].checkSlots(); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func jobSize(hosts []Host, ranks int) (int, error) {
	switch {
	case len(hosts) == 0:
		return 0, errNoHosts
	case len(hosts) > MaxHosts:
		return 0, errTooManyHosts
	case ranks < 0 || ranks > MaxRanks:
		return 0, fmt.Errorf("cannot place %d ranks: ask for 1 up to the limit of %d", ranks, MaxRanks)
	case ranks > 0:
		return ranks, nil
	}
	for _, h := range hosts {
		if h.share() > MaxRanks-ranks {
			return 0, errTooManySlots
		}
		ranks += h.share()
	}
	return ranks, nil
}

// A capacity is what one host can take.
type capacity struct {
	host    int
	perPass int // in one pass over the hosts
	allowed int // from now on
}

func capacitiesOf(hosts []Host, ranks int) []*capacity {
	stated := slices.ContainsFunc(hosts, func(h Host) bool { return h.Slots > 0 || h.MaxSlots > 0 })
	all := make([]*capacity, len(hosts))
	for i, h := range hosts {
		all[i] = &capacity{host: i, perPass: h.share(), allowed: ranks}
		if h.MaxSlots > 0 {
			all[i].allowed = h.MaxSlots
		}
		if !stated {
			// The first ranks%len(hosts) hosts take one more than the rest.
			all[i].perPass = (ranks + len(hosts) - 1 - i) / len(hosts)
		}
	}
	return all
}

// A placer assigns the ranks of a job to hosts. Each of its fill methods makes one pass over them.
type placer struct {
	ranks      int
	hostOfRank []int
}

// give places the next rank, unless there is none, or the host is full after
// the number it has taken in this pass.
func (p *placer) give(s *capacity, taken int) bool {
	if len(p.hostOfRank) == p.ranks || taken == s.perPass || s.allowed == 0 {
		return false
	}
	s.allowed--
	p.hostOfRank = append(p.hostOfRank, s.host)
	return true
}

func (p *placer) fillInOrder(open []*capacity) {
	for _, s := range open {
		for taken := 0; p.give(s, taken); {
			taken++
		}
	}
}

func (p *placer) fillRoundRobin(open []*capacity) {
	for taken := 0; len(open) > 0; taken++ {
		var next []*capacity
		for _, s := range open {
			if p.give(s, taken) {
				next = append(next, s)
			}
		}
		open = next
	}
}
