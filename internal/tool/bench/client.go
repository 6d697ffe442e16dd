package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime/pprof"
	"slices"
	"time"
)

const longestBatch = 50 * time.Millisecond

var errCorrupt = errors.New("the bytes that arrived are not those that were sent")

// A client is the end of a session that gives the orders and holds the clock.
type client struct {
	transport
	duration time.Duration // of each measurement

	sent, echoed []byte
	roundTrips   []time.Duration
	samples      int // behind the last percentiles
}

// sweep measures each size once.
func (c *client) sweep(sizes Sizes) ([]Figures, error) {
	figures := make([]Figures, len(sizes))
	for i, size := range sizes {
		for _, test := range []struct {
			name string
			run  func(int, *Figures) error
		}{{"latency", c.latency}, {"stream", c.stream}} {
			var err error
			labels := pprof.Labels("test", fmt.Sprint(test.name, "-", size))
			if pprof.Do(context.Background(), labels, func(context.Context) { err = test.run(size, &figures[i]) }); err != nil {
				return nil, fmt.Errorf("%s at %s: %w", test.name, formatSize(size), err)
			}
		}
	}
	return figures, nil
}

// finish ends the session, and returns the counters of both ends.
func (c *client) finish() (Ends, error) {
	a, err := c.ask(order{Verb: finish, Size: 1})
	return Ends{Client: c.traffic(), Server: a.Traffic}, err
}

// count runs a measurement, and returns the traffic of both ends together meanwhile.
func (c *client) count(measure func() error) (Traffic, error) {
	before, err := c.tally()
	if err == nil {
		err = measure()
	}
	if err != nil {
		return Traffic{}, err
	}
	after, err := c.tally()
	return after.since(before), err
}

func (c *client) tally() (Traffic, error) {
	a, err := c.ask(order{Verb: tally, Size: 1})
	a.Traffic.add(c.traffic())
	return a.Traffic, err
}

func (c *client) latency(size int, f *Figures) error {
	c.compose(size)
	c.echoed = reserve(c.echoed, size)
	c.roundTrips = c.roundTrips[:0]
	count, _, err := c.repeat(order{Verb: echo, Size: uint32(size)}, c.pingPong)
	if err != nil {
		return err
	}
	if !bytes.Equal(c.sent, c.echoed) {
		return errCorrupt
	}
	timed := c.roundTrips[len(c.roundTrips)-count:]
	slices.Sort(timed)
	c.samples = count
	f.P50, f.P99, f.P999 = halfTrip(timed, 2), halfTrip(timed, 100), halfTrip(timed, 1000)
	return nil
}

// pingPong reads the clock once a round trip, so no time goes uncounted. It does so
// while the message travels, since a reading is a tenth of a trip in shared memory.
// The first send and the last receive together make one sample.
func (c *client) pingPong(count int) error {
	c.roundTrips = slices.Grow(c.roundTrips, count)
	first, start, last := len(c.roundTrips), time.Now(), time.Duration(0)
	for range count {
		if err := c.send(c.sent); err != nil {
			return err
		}
		now := time.Since(start)
		c.roundTrips, last = append(c.roundTrips, now-last), now
		if err := c.receive(c.echoed); err != nil {
			return err
		}
	}
	c.roundTrips[first] += time.Since(start) - last
	return nil
}

// halfTrip returns, in microseconds, half the round trip that one in oneIn exceeds.
// For a tail that the samples are too few to show, it returns 0.
func halfTrip(sorted []time.Duration, oneIn int) float64 {
	if oneIn > 2 && len(sorted) < oneIn {
		return 0
	}
	return float64(sorted[len(sorted)-1-len(sorted)/oneIn]) / float64(2*time.Microsecond)
}

func (c *client) stream(size int, f *Figures) error {
	o := order{Verb: absorb, Size: uint32(size)}
	c.compose(o.span())
	window := o.window(c.sent)
	count, elapsed, err := c.repeat(o, func(count int) error { return c.sendStream(window, count) })
	if err != nil {
		return err
	}
	if err := c.verify(size); err != nil {
		return err
	}
	f.MessageRate = float64(count*len(window)) / elapsed.Seconds()
	f.Bandwidth = f.MessageRate * float64(size)
	return nil
}

// verify checks the last window that the server absorbed.
func (c *client) verify(size int) error {
	a, err := c.ask(order{Verb: digest, Size: uint32(size)})
	if err == nil && a.Checksum != crc32.ChecksumIEEE(c.sent) {
		return errCorrupt
	}
	return err
}

// compose makes new contents, so that nothing left from earlier can pass a check.
func (c *client) compose(size int) {
	c.sent = reserve(c.sent, size)
	_, _ = rand.Read(c.sent) // It never fails.
}

// repeat warms up, and then runs batches for the set duration. It returns how many
// passes those made and their time, which leaves out the orders between them.
func (c *client) repeat(o order, batch func(count int) error) (count int, elapsed time.Duration, err error) {
	o.Count = 1
	for _, phase := range []time.Duration{c.duration / 5, c.duration} {
		for count, elapsed = 0, 0; count == 0 || elapsed < phase; {
			if _, err := c.ask(o); err != nil {
				return 0, 0, err
			}
			start := time.Now()
			if err := batch(int(o.Count)); err != nil {
				return 0, 0, err
			}
			took := time.Since(start)
			count, elapsed = count+int(o.Count), elapsed+took
			growth := min(float64(min(c.duration/8, longestBatch))/float64(took+1), 4)
			o.Count = uint32(min(max(float64(o.Count)*growth, 1), maxCount))
		}
	}
	return count, elapsed, nil
}

func (c *client) ask(o order) (answer, error) {
	c.allow(o.patience())
	if err := put(c, o); err != nil {
		return answer{}, err
	}
	a, err := get[answer](c)
	if err == nil && a.Refused {
		err = errors.New("the server refused: use smaller sizes, and the same version of xnic on both hosts")
	}
	return a, err
}
