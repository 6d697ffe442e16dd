package bench

import (
	"fmt"
	"net/netip"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/xnic-net/xnic"
)

const (
	garbageBytes = 4 << 10 // of each round trip
	branchBytes  = 64
	firstIdleTag = 1 << 32
)

// A burden is what the ends of a ping-pong carry meanwhile.
type burden struct {
	Crowd    netip.Addr // the host of the idle peers
	Peers    int
	Receives int
	GOGC     int // if not zero, the client makes garbage
	Heap     int // and holds so many bytes for the collector to mark
}

// post starts receives that nothing will match: half for the partner, and half for any peer.
func (b burden) post(t *endpointTransport) {
	for i := range b.Receives {
		t.endpoint.StartRecv([]int{t.peer, xnic.AnyPeer}[i%2], firstIdleTag+uint64(i), nil)
	}
	runtime.GC()
}

func (b burden) measure(c *client, t *endpointTransport) (row ScaleRow, err error) {
	if b.Peers > 0 {
		before := memoryInUse().HeapAlloc
		if err := b.meet(t.session, t.endpoint); err != nil {
			return row, err
		}
		row.BytesPerPeer = (float64(memoryInUse().HeapAlloc) - float64(before)) / float64(b.Peers)
	}
	b.post(t)
	if b.GOGC > 0 {
		debug.SetGCPercent(b.GOGC)
		c.transport = &litterer{transport: t, live: tree(b.Heap / branchBytes)}
	}
	// The client would otherwise make these itself, and set off collections by that.
	c.sent, c.echoed = make([]byte, pingSize), make([]byte, pingSize)
	c.roundTrips = make([]time.Duration, 0, min(c.duration/time.Microsecond, maxCount))
	for ; ; c.duration *= 2 {
		var after runtime.MemStats
		before := memoryInUse()
		if row.RoundTrips, err = c.ping(); err != nil {
			return row, err
		}
		runtime.ReadMemStats(&after)
		if row.Collections = int(after.NumGC - before.NumGC); b.GOGC == 0 || row.Collections > 0 {
			break
		}
	}
	row.Longest = c.roundTrips[len(c.roundTrips)-1].Seconds() * 1e6
	if held := t.endpoint.Stats().Messages; held.Peers <= b.Peers || held.Requests < b.Receives {
		return row, fmt.Errorf("only %d peers and %d requests were left at the end", held.Peers, held.Requests)
	}
	return row, nil
}

// memoryInUse collects garbage first.
func memoryInUse() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

// A litterer allocates while each of its messages travels, as a service's handler might.
type litterer struct {
	transport
	live    *branch
	garbage []byte
}

func (l *litterer) send(message []byte) error {
	err := l.transport.send(message)
	l.garbage = make([]byte, garbageBytes)
	return err
}

type branch struct {
	left, right *branch
	_           [branchBytes - 16]byte
}

func tree(branches int) *branch {
	if branches == 0 {
		return nil
	}
	return &branch{left: tree(branches / 2), right: tree((branches - 1) / 2)}
}
