package bench

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	maxNodeRanks = 64
	// maxGrowth bounds how much longer a stream is than the one before it.
	maxGrowth = 10
)

// A NodeReport shows what the node manager costs.
type NodeReport struct {
	// CPUs are those of each host's ranks, and ManagerCPUs of its manager.
	CPUs        []int     `json:"cpus"`
	ManagerCPUs []int     `json:"manager_cpus"`
	Rounds      int       `json:"rounds"`
	Rows        []NodeRow `json:"rows"`
	WhyNoUCX    string    `json:"why_no_ucx,omitempty"`
}

// A NodeRow holds medians over the rounds, and the totals of counters.
type NodeRow struct {
	Ranks     int       `json:"ranks"` // on both hosts together
	Size      int       `json:"size"`
	Contender Contender `json:"contender"`
	// The percentiles are of half a round trip of one pair, while the others are idle.
	P50 float64 `json:"p50_us"`
	P99 float64 `json:"p99_us,omitzero"`
	// MessageRate is of all pairs at once.
	MessageRate float64 `json:"messages_per_second"`
	// Memory is for each rank, and includes ManagerMemory, its share of the manager's. It is
	// measured only with 8 B messages, since the buffers of longer ones would swamp it.
	Memory        float64 `json:"bytes_per_rank,omitzero"`
	ManagerMemory float64 `json:"manager_bytes_per_rank,omitzero"`
	// FirstMessage is the time for all ranks to open, connect and exchange one.
	FirstMessage float64 `json:"first_message_seconds,omitzero"`
	// Ratios are the managed figures divided by this row's.
	Ratios Ratios `json:"managed_ratios,omitzero"`

	Traffic        Traffic `json:"traffic,omitzero"` // of the ranks
	ManagerTraffic Traffic `json:"manager_traffic,omitzero"`
	Connections    int     `json:"manager_connections,omitzero" rounds:"max"`
}

func (r NodeRow) figures() Figures {
	return Figures{P50: r.P50, P99: r.P99, MessageRate: r.MessageRate}
}

// Node compares ranks behind node managers with ranks that have a queue each. It also
// compares a job of two with UCX over TCP.
func Node(h *Harness) (fmt.Stringer, error) {
	if len(h.Ranks) == 0 || slices.ContainsFunc(h.Ranks, func(n int) bool { return n < 2 || n > maxNodeRanks || n%2 != 0 }) {
		return nil, fmt.Errorf("the ranks pair off, so each number of them must be even, from 2 to %d", maxNodeRanks)
	}
	if h.Device != "" || h.Attach != "" {
		return nil, errors.New("this benchmark compares devices at their defaults, so it takes no choice of device or attach")
	}
	sizes := h.Sizes
	// With fewer than four CPUs, a manager shares the CPU of its ranks, as on a host with one core.
	r := NodeReport{CPUs: h.conditions.CPUs, ManagerCPUs: h.conditions.CPUs, Rounds: h.Rounds}
	if len(h.allowed) >= 4 {
		r.ManagerCPUs = h.allowed[2:4]
	}
	for _, size := range sizes {
		h.Sizes = Sizes{size}
		for _, ranks := range h.Ranks {
			fmt.Fprintf(h.Progress, "%d ranks, %s\n", ranks, FormatSize(size))
			if err := r.addRows(h, ranks, size); err != nil {
				return nil, fmt.Errorf("%d ranks, %s, %w", ranks, FormatSize(size), err)
			}
		}
	}
	r.WhyNoUCX = h.absent[UCXTCP]
	return r, nil
}

// addRows measures each contender with one number of ranks and one size.
func (r *NodeReport) addRows(h *Harness, ranks, size int) error {
	contenders := []contender{
		{Name: Managed, Program: "rank", config: Config{Device: xnic.DeviceNode}},
		{Name: Direct, Program: "rank", config: Config{Device: xnic.DeviceXDP}},
	}
	if ranks > 2 { // only a program in native mode tells a veth's queues apart
		contenders[0].config.Attach = xnic.AttachNative
		contenders[1].config.Attach = xnic.AttachNative
	}
	if ranks == 2 {
		contenders = append(contenders, contender{Name: UCXTCP})
	}
	rounds, err := alternate(h, contenders, func(c contender) (NodeRow, error) { return r.run(h, c, ranks/2, size) })
	if err != nil {
		return err
	}
	for i, row := range collect(rounds, summarize) {
		row.Ranks = ranks
		row.Size = size
		row.Contender = contenders[i].Name
		if row.Contender != Managed {
			row.Ratios = ratiosOf(summarize(rounds[0]).figures(), row.figures())
		}
		r.Rows = append(r.Rows, row)
	}
	return nil
}

// A nodeJob is the workers of one run. The first host's ranks are the clients.
type nodeJob struct {
	*group
	size     int
	ranks    []*process // a client, its partner, the next client, and so on
	managers []*process
}

// run measures one contender on two new hosts.
func (r *NodeReport) run(h *Harness, c contender, pairs, size int) (NodeRow, error) {
	if err := h.openLab(lab.Config{Queues: pairs}); err != nil {
		return NodeRow{}, err
	}
	if c.Name == UCXTCP {
		sweep, err := h.sweepUCX(c)
		f := summarize(sweep) // There is one size, or none after an error.
		return NodeRow{P50: f.P50, MessageRate: f.MessageRate}, err
	}
	j := nodeJob{group: h.newGroup(), size: size}
	defer j.close()
	if c.Name == Managed {
		manager := contender{Program: "manager", config: Config{Attach: c.config.Attach}}
		for i, host := range h.lab.Hosts {
			j.managers = append(j.managers, j.startWorker(onHost(host, r.ManagerCPUs[i]), h.newTask(manager)))
		}
	}
	addr := func(host, rank int) netip.AddrPort {
		return netip.AddrPortFrom(h.lab.Hosts[host].Addr, uint16(labPort+rank%pairs))
	}
	for rank := range pairs {
		for host, at := range []placement{h.client, h.server} {
			at.addr = addr(host, rank)
			t := h.newTask(c)
			t.Serve = host == 1
			for peer := range pairs {
				t.Remotes = append(t.Remotes, addr(1-host, rank+peer))
			}
			j.ranks = append(j.ranks, j.startWorker(at, t))
		}
	}
	row := j.measure(h.Duration)
	return row, j.err()
}

// call sends a step to all the workers at once, and returns their replies.
func (j *nodeJob) call(s step, workers ...*process) []stepReply {
	for _, p := range workers {
		j.send(p, s)
	}
	replies := make([]stepReply, len(workers))
	for i, p := range workers {
		j.receive(p, &replies[i])
	}
	return replies
}

func (j *nodeJob) measure(duration time.Duration) (row NodeRow) {
	j.call(step{Op: stepCounters}, slices.Concat(j.ranks, j.managers)...) // This waits until all have started.

	// A veth has no RSS: a frame arrives on the queue that it was sent from. Opening pair by
	// pair gives partners the same queue, without which the kernel would carry their packets.
	start := time.Now()
	for pair := range slices.Chunk(j.ranks, 2) {
		j.call(step{Op: stepOpen}, pair...)
	}
	j.call(step{Op: stepConnect}, j.ranks...)
	row.FirstMessage = time.Since(start).Seconds()

	row.MessageRate = j.stream(duration)
	ping := j.call(step{Op: stepPing}, j.ranks[:2]...)[0].Latency
	row.P50 = ping.P50
	row.P99 = ping.P99
	row.Traffic = summarize(j.call(step{Op: stepCounters}, j.ranks...)).Traffic
	row.ManagerTraffic = summarize(j.call(step{Op: stepCounters}, j.managers...)).Traffic

	row.Connections = summarize(j.call(step{Op: stepCounters}, j.managers...)).Connections
	if j.size != pingSize {
		return row
	}

	// The full mesh comes last, since connections across queues would slow the direct ranks.
	j.call(step{Op: stepConnectAll}, j.ranks...)
	row.ManagerMemory = j.memory(j.managers) / float64(len(j.ranks))
	row.Memory = j.memory(j.ranks)/float64(len(j.ranks)) + row.ManagerMemory
	row.Connections = summarize(j.call(step{Op: stepCounters}, j.managers...)).Connections
	return row
}

// stream returns the rate of all pairs together. It uses one clock, because pairs that share a
// CPU start and end at different times. The streams that are too short to count are the warm-up.
func (j *nodeJob) stream(duration time.Duration) float64 {
	for windows := 1; j.err() == nil; {
		start := time.Now()
		j.call(step{Op: stepStream, Windows: windows}, j.ranks...)
		took := time.Since(start)
		if windows > 1 && took >= duration {
			return float64(len(j.ranks)/2*windows*windowLength(j.size)) / took.Seconds()
		}
		windows = int(float64(windows)*min(1.5*duration.Seconds()/took.Seconds(), maxGrowth)) + 2
	}
	return 0
}

// memory returns the sum of the workers' proportional set sizes, in bytes.
func (j *nodeJob) memory(workers []*process) (total float64) {
	for _, p := range workers {
		if j.err() != nil {
			break
		}
		var rollup procfs.ProcSMapsRollup
		proc, err := procfs.NewProc(p.cmd.Process.Pid)
		if err == nil {
			rollup, err = proc.ProcSMapsRollup()
		}
		if err != nil {
			j.fail(err)
		}
		total += float64(rollup.Pss)
	}
	return total
}

// String returns the report as a table.
func (r NodeReport) String() string {
	t := table{format: "%7s %5s  %-8s %7s %7s  %7s %7s  %7s %8s  %11s  %7s %7s"}
	t.printf("Two hosts on a veth pair with a queue for each rank.\n")
	t.printf("Their ranks are on CPUs %d and %d, and their managers on %d and %d.\n\n",
		r.CPUs[0], r.CPUs[1], r.ManagerCPUs[0], r.ManagerCPUs[1])
	t.printf("%39s  %15s  %16s  %11s  %15s\n", "half round trip, µs", "stream", "MiB a rank", "first", "managed ÷ row")
	t.row("size", "ranks", "", "p50", "p99", "kmsg/s", "MB/s", "in all", "manager", "message, ms", "p50", "stream")
	var counters table
	for _, row := range r.Rows {
		cells := []any{"", "", row.Contender, row.P50, row.P99, row.MessageRate / 1e3, row.MessageRate * float64(row.Size) / 1e6,
			row.Memory / (1 << 20), row.ManagerMemory / (1 << 20), row.FirstMessage * 1e3}
		if row.Contender == Managed {
			cells[0] = FormatSize(row.Size)
			cells[1] = row.Ranks
			counters.printf("%7s %5d  %-8s ranks: %s; managers: %s; connections a host: %d\n",
				FormatSize(row.Size), row.Ranks, Managed, row.Traffic, row.ManagerTraffic, row.Connections)
		} else {
			cells = append(cells, factor(row.Ratios.P50), factor(row.Ratios.Throughput))
		}
		if row.Contender == Direct {
			counters.printf("%13s  %-8s ranks: %s\n", "", Direct, row.Traffic)
		}
		t.row(cells...)
	}
	t.printf("\nRounds: %d. Figures are medians, and xnic's contents were checked. Its packets in all:\n%s", r.Rounds, &counters)
	t.absence("UCX", r.WhyNoUCX)
	return t.String()
}
