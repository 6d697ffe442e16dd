package bench

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// maxGrowth bounds how much longer a stream is than the last.
const maxGrowth = 10

// A nodeHeat is one job on two new lab hosts. The first host's ranks are the clients.
type nodeHeat struct {
	*crew
	job      job
	ranks    []*hand // a client, its partner, the next client, and so on
	managers []*hand
}

// heat measures the contender and the number of ranks that row names.
func (r *NodeReport) heat(ctx context.Context, cfg Config, worker []string, row NodeRow) (NodeRow, error) {
	l, err := newLab(lab.Config{Queues: row.Ranks / 2})
	if err != nil {
		return row, err
	}
	defer l.Close()
	j := job{Config: cfg, Contender: row.Contender, Key: xnic.NewKey()}
	if row.Contender == UCXTCP {
		ucx, err := runUCX(ctx, worker, j, labSeat(l.Hosts[0], r.CPUs[0]), labSeat(l.Hosts[1], r.CPUs[1]))
		if err == nil {
			row.P50, row.MessageRate, r.WhyNoUCX = ucx.Figures[0].P50, ucx.Figures[0].MessageRate, ucx.WhyNoUCX
		}
		return row, err
	}
	h := nodeHeat{crew: newCrew(ctx, worker), job: j}
	defer h.dismiss()
	if h.job.Device = xnic.DeviceXDP; row.Contender == Managed {
		h.job.Device = xnic.DeviceNode
		if err := h.hireManagers(l, r.ManagerCPUs); err != nil {
			return row, err
		}
	}
	if err := h.hireRanks(l, r.CPUs, row.Ranks/2); err != nil {
		return row, err
	}
	h.measure(&row)
	return row, h.err()
}

func (h *nodeHeat) hireManagers(l *lab.Lab, cpus []int) error {
	for i, host := range l.Hosts {
		s := labSeat(host, cpus[i])
		manager, err := h.hire(s, job{Contender: nodeManager, Addr: s.addr})
		if err != nil {
			return err
		}
		h.managers = append(h.managers, manager)
	}
	return nil
}

func (h *nodeHeat) hireRanks(l *lab.Lab, cpus []int, each int) error {
	addr := func(host, rank int) netip.AddrPort {
		return netip.AddrPortFrom(l.Hosts[host].Addr, uint16(labPort+rank%each))
	}
	for i := range each {
		for host := range l.Hosts {
			j := h.job
			j.Serve, j.Addr = host == 1, addr(host, i)
			for peer := range each {
				j.Peers = append(j.Peers, addr(1-host, i+peer))
			}
			rank, err := h.hire(labSeat(l.Hosts[host], cpus[host]), j)
			if err != nil {
				return err
			}
			h.ranks = append(h.ranks, rank)
		}
	}
	return nil
}

func (h *nodeHeat) measure(row *NodeRow) {
	h.call(cue{Step: tallyStep}, slices.Concat(h.ranks, h.managers)...) // so that all have started

	// A veth has no hash to steer by: a frame keeps its sender's queue. Opening pair by
	// pair gives partners the same one, or else the kernel would carry their packets.
	start := time.Now()
	for pair := range slices.Chunk(h.ranks, 2) {
		h.call(cue{Step: openStep}, pair...)
	}
	h.call(cue{Step: greetStep}, h.ranks...)
	row.FirstMessage = time.Since(start).Seconds()

	row.MessageRate = h.stream()
	ping := h.call(cue{Step: pingStep}, h.ranks[:2]...)[0].Latency
	row.P50, row.P99 = ping.P50, ping.P99
	row.Traffic, row.ManagerTraffic = h.traffic(h.ranks), h.traffic(h.managers)

	// This comes last, since connections across queues would burden the direct path.
	h.call(cue{Step: meshStep}, h.ranks...)
	row.ManagerMemory = h.memory(h.managers...) / float64(len(h.ranks))
	row.Memory = h.memory(h.ranks...)/float64(len(h.ranks)) + row.ManagerMemory
	for _, m := range h.call(cue{Step: tallyStep}, h.managers...) {
		row.Connections = max(row.Connections, m.Connections)
	}
}

// stream returns the rate of all pairs together, by one clock: those that share CPUs
// start and end apart. Streams that are too short to count serve as the warm-up.
func (h *nodeHeat) stream() float64 {
	for windows := 1; h.err() == nil; {
		start := time.Now()
		h.call(cue{streamStep, windows}, h.ranks...)
		took := time.Since(start)
		if windows > 1 && took >= h.job.Duration {
			return float64(len(h.ranks)/2*windows*windowMessages) / took.Seconds()
		}
		windows = int(float64(windows)*min(1.5*h.job.Duration.Seconds()/took.Seconds(), maxGrowth)) + 2
	}
	return 0
}

func (h *nodeHeat) traffic(hands []*hand) (total Traffic) {
	for _, r := range h.call(cue{Step: tallyStep}, hands...) {
		total.add(r.Traffic)
	}
	return total
}
