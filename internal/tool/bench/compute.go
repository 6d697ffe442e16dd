package bench

import (
	"runtime"
	"time"

	"github.com/xnic-net/xnic/internal/affinity"
)

// calibrationSteps take about a millisecond.
const calibrationSteps = 1 << 19

// An overlapper times a send and a computation, apart and together, in milliseconds.
type overlapper struct {
	*client
	session *endpointTransport
	state   uint64 // of the computation, kept so that the compiler keeps the work
}

func (w *worker) measureOverlap(c *client, t *endpointTransport) (OverlapRow, error) {
	// Setting the value stops the runtime from following the affinity, which narrows here.
	runtime.GOMAXPROCS(1 + len(w.EngineCPUs))
	runtime.LockOSThread() // for good, since the thread stays pinned
	if err := affinity.Pin(w.ComputeCPU); err != nil {
		return OverlapRow{}, err
	}
	c.compose(w.Sizes[0])
	o := overlapper{client: c, session: t, state: 1}
	steps, err := o.calibrate()
	if err != nil {
		return OverlapRow{}, err
	}
	return o.compare(steps)
}

// calibrate returns the steps of a computation that lasts as long as a send alone.
// Its medians also discount the first send, which faults the peer's pages in.
func (o *overlapper) calibrate() (steps int, err error) {
	sends, probes := make([]float64, 3), make([]float64, 3)
	for i := range sends {
		if sends[i], err = o.sendDuring(0); err != nil {
			return 0, err
		}
		probes[i] = o.compute(calibrationSteps)
	}
	return int(calibrationSteps * middle(sends) / middle(probes)), nil
}

func (o *overlapper) compare(steps int) (OverlapRow, error) {
	var sends, computes, totals []float64
	for start := time.Now(); len(sends) == 0 || time.Since(start) < o.duration; {
		alone, err := o.sendDuring(0)
		if err != nil {
			return OverlapRow{}, err
		}
		computes = append(computes, o.compute(steps))
		together, err := o.sendDuring(steps)
		if err != nil {
			return OverlapRow{}, err
		}
		sends, totals = append(sends, alone), append(totals, together)
	}
	send, compute, together := middle(sends), middle(computes), middle(totals)
	return OverlapRow{send, compute, together, (send + compute - together) / send}, o.verify(len(o.sent))
}

// sendDuring times a send to a posted receive, with a computation between its start and its wait.
func (o *overlapper) sendDuring(steps int) (float64, error) {
	t := o.session
	if _, err := o.ask(order{Verb: absorb, Size: uint32(len(o.sent)), Count: 1}); err != nil {
		return 0, err
	}
	if err := t.awaitReady(); err != nil {
		return 0, err
	}
	start := time.Now()
	request := t.endpoint.StartSend(t.peer, dataTag, o.sent)
	o.compute(steps)
	if _, err := request.Wait(t.ctx); err != nil {
		return 0, err
	}
	elapsed := millisecondsSince(start)
	return elapsed, t.awaitReady()
}

// compute does fixed work, a chain of xorshifts, so that time taken from it makes it end later.
func (o *overlapper) compute(steps int) float64 {
	start, x := time.Now(), o.state
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	o.state = x
	return millisecondsSince(start)
}

func millisecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1e3 }
