package bench

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	// The goals for scale.
	maxSlowdown     = 1.10
	maxBytesPerPeer = 8 << 10

	maxIdlePeers = 10_000
	maxHeapMiB   = 4 << 10

	firstIdlePort = 10_000
	firstIdleTag  = 1 << 32
	garbageBytes  = 4 << 10 // allocated in each round trip
	treeNodeBytes = 64
)

// A ScaleReport shows what idle peers, posted receives and a garbage collector cost.
type ScaleReport struct {
	Conditions
	Plain     ScaleRow   `json:"plain"`
	Peers     ScaleRow   `json:"idle_peers"`
	Receives  ScaleRow   `json:"posted_receives"`
	Collector []ScaleRow `json:"collector"`
}

// A ScaleRow is for one load.
type ScaleRow struct {
	Name         string     `json:"name"`
	RoundTrips   RoundTrips `json:"round_trips"`
	Longest      float64    `json:"max_us" rounds:"max"`
	Slowdown     float64    `json:"slowdown"`                // the median round trip divided by the plain one of the same round
	BytesPerPeer float64    `json:"bytes_per_peer,omitzero"` // what an idle peer adds to the client's live heap
	Collections  int        `json:"collections" rounds:"sum"`
}

// Scale measures a ping-pong of short messages alone, and under each load.
func Scale(h *Harness) (fmt.Stringer, error) {
	if min(h.Peers, h.Receives, h.HeapMiB) < 1 || h.Peers > maxIdlePeers || h.Receives > maxCount || h.HeapMiB > maxHeapMiB {
		return nil, fmt.Errorf("the peers must be from 1 to %d, the receives to %d, and the heap to %d MiB",
			maxIdlePeers, maxCount, maxHeapMiB)
	}
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	idle := load{IdleHost: h.server.host.Addr, Peers: h.Peers}
	contenders := []contender{
		{Name: "plain", Workload: "scale"},
		{Name: Contender(fmt.Sprint(h.Peers, " idle peers")), Workload: "scale", Load: idle},
		{Name: Contender(fmt.Sprint(h.Receives, " posted receives")), Workload: "scale", Load: load{Receives: h.Receives}},
		{Name: "garbage, GOGC=100", Workload: "scale", Load: load{GOGC: 100}},
		{Name: "garbage, GOGC=400", Workload: "scale", Load: load{GOGC: 400}},
	}
	if !h.oneCPU() {
		twoCPUs := onHost(h.client.host, h.allowed[0], h.allowed[len(h.allowed)-1])
		c := contender{Name: "garbage, a spare core", Workload: "scale", Load: load{GOGC: 100}, client: &twoCPUs}
		if len(h.allowed) == 2 {
			c.Name = "garbage, the server's core too"
		}
		contenders = append(contenders, c)
	}

	// The idle peers run during all contenders, so that their own use of a CPU affects all alike.
	g := h.newGroup()
	defer g.close()
	at := onHost(h.server.host, h.conditions.CPUs...)
	g.receive(g.startWorker(at, h.newTask(contender{Program: "idle", Load: idle})), new(netip.AddrPort))
	if err := g.err(); err != nil {
		return nil, fmt.Errorf("the idle peers: %w", err)
	}
	rounds, err := alternateWorkers[ScaleRow](h, contenders...)
	if err := errors.Join(err, g.err()); err != nil {
		return nil, err
	}
	for _, rows := range rounds {
		for round, plain := range rounds[0] {
			rows[round].Slowdown = ratio(rows[round].RoundTrips.P50, plain.RoundTrips.P50)
		}
	}
	rows := collect(rounds, summarize)
	return ScaleReport{Conditions: h.conditions, Plain: rows[0], Peers: rows[1], Receives: rows[2], Collector: rows[3:]}, nil
}

func (l load) idlePeer(i int) string {
	return netip.AddrPortFrom(l.IdleHost, uint16(firstIdlePort+i)).String()
}

// runIdlePeers opens endpoints that accept sessions and do nothing else.
func runIdlePeers(w *worker) error {
	failed := make(chan error, w.Load.Peers)
	for i := range w.Load.Peers {
		e, err := xnic.Open(xnic.Config{Addr: w.Load.idlePeer(i), Key: w.Key, Device: xnic.DeviceUDP, Protection: w.Protection, Spin: -1})
		if err != nil {
			return err
		}
		go func() {
			for err == nil {
				_, err = accept(w.ctx, e)
			}
			failed <- err
		}()
	}
	w.reply(w.Local)
	return <-failed
}

func (l load) dialIdlePeers(ctx context.Context, e *xnic.Endpoint) error {
	for i := range l.Peers {
		if _, err := dial(ctx, e, l.idlePeer(i)); err != nil {
			return err
		}
	}
	return nil
}

// postReceives starts receives that nothing will match: half for the partner, and half for any peer.
func (l load) postReceives(t *endpointTransport) {
	for i := range l.Receives {
		t.endpoint.StartRecv([]int{t.peer, xnic.AnyPeer}[i%2], firstIdleTag+uint64(i), nil)
	}
	runtime.GC()
}

func serveScale(w *worker) error {
	w.Load.postReceives(w.sessions[0])
	return serveCommands(w)
}

func measureScale(w *worker) (any, error) {
	c := w.conn
	t := w.sessions[0]
	row := ScaleRow{Name: string(w.Name)}
	if w.Load.Peers > 0 {
		before := memoryInUse().HeapAlloc
		if err := w.Load.dialIdlePeers(w.ctx, t.endpoint); err != nil {
			return nil, err
		}
		row.BytesPerPeer = (float64(memoryInUse().HeapAlloc) - float64(before)) / float64(w.Load.Peers)
	}
	w.Load.postReceives(t)
	if w.Load.GOGC > 0 {
		debug.SetGCPercent(w.Load.GOGC)
		c.transport = &allocating{transport: t, live: newTree((w.HeapMiB << 20) / treeNodeBytes)}
	}
	// The client would otherwise allocate these itself, and so start collections.
	c.sent = make([]byte, pingSize)
	c.echoed = make([]byte, pingSize)
	c.roundTrips = make([]time.Duration, 0, min(c.duration/time.Microsecond, maxCount))
	// A run that makes garbage grows longer until it contains a collection.
	for ; ; c.duration *= 2 {
		var after runtime.MemStats
		before := memoryInUse()
		if err := c.ping(&row.RoundTrips); err != nil {
			return nil, err
		}
		runtime.ReadMemStats(&after)
		row.Collections = int(after.NumGC - before.NumGC)
		if w.Load.GOGC == 0 || row.Collections > 0 {
			break
		}
	}
	row.Longest = c.roundTrips[len(c.roundTrips)-1].Seconds() * 1e6
	if held := t.endpoint.Stats().Messages; held.Peers <= w.Load.Peers || held.Requests < w.Load.Receives {
		return nil, fmt.Errorf("only %d peers and %d requests were left at the end", held.Peers, held.Requests)
	}
	return row, nil
}

// memoryInUse collects garbage first.
func memoryInUse() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

// An allocating transport makes garbage while each message travels, as a service's handler might.
type allocating struct {
	transport
	live    *treeNode // for the collector to mark
	garbage []byte
}

func (a *allocating) send(message []byte) error {
	err := a.transport.send(message)
	a.garbage = make([]byte, garbageBytes)
	return err
}

type treeNode struct {
	left, right *treeNode
	_           [treeNodeBytes - 16]byte
}

func newTree(nodes int) *treeNode {
	if nodes == 0 {
		return nil
	}
	return &treeNode{left: newTree(nodes / 2), right: newTree((nodes - 1) / 2)}
}

// String returns the report as a table.
func (r ScaleReport) String() string {
	t := table{format: "%-30s %s %8s %8s %12s"}
	t.printf("Two hosts on a veth pair. Times are of a full round trip of %s, in µs.\n\n", FormatSize(pingSize))
	t.row("", tripsHeading, "max", "÷ plain", "collections")
	for _, row := range append([]ScaleRow{r.Plain, r.Peers, r.Receives}, r.Collector...) {
		t.row(row.Name, row.RoundTrips.cells(), row.Longest, factor(row.Slowdown), row.Collections)
	}
	t.printf("\n")
	for _, row := range []ScaleRow{r.Peers, r.Receives} {
		t.printf("With %s the median is at most %g× the plain one: %s.\n", row.Name, maxSlowdown, verdict(row.Slowdown <= maxSlowdown))
	}
	t.printf("An idle peer takes %.0f B of heap, of at most %s: %s.\n",
		r.Peers.BytesPerPeer, FormatSize(maxBytesPerPeer), verdict(r.Peers.BytesPerPeer <= maxBytesPerPeer))
	return t.String() + r.footer()
}
