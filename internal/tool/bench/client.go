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

// A client is the end of a session that sends the commands and measures the time.
type client struct {
	transport
	duration time.Duration // of each measurement

	sent, echoed []byte
	roundTrips   []time.Duration
	samples      int // in the last measurement of latency
}

// sweep measures each size once. The labels tell the measurements apart in a CPU profile.
func (c *client) sweep(sizes Sizes) (figures []Figures, err error) {
	figures = make([]Figures, len(sizes))
	tests := map[string]func(int, *Figures) error{"latency": c.latency, "stream": c.stream}
	for i, size := range sizes {
		for _, name := range []string{"latency", "stream"} {
			labels := pprof.Labels("test", fmt.Sprint(name, "-", size))
			pprof.Do(context.Background(), labels, func(context.Context) { err = tests[name](size, &figures[i]) })
			if err != nil {
				return nil, fmt.Errorf("%s at %s: %w", name, FormatSize(size), err)
			}
		}
	}
	return figures, nil
}

// finish ends the session, and returns the counters of both ends.
func (c *client) finish() (Ends, error) {
	r, err := c.call(command{Op: opFinish, Size: 1})
	return Ends{Client: c.traffic(), Server: r.Traffic}, err
}

// count runs a measurement, and returns the traffic of both ends together meanwhile.
func (c *client) count(measure func() error) (Traffic, error) {
	before, err := c.counters()
	if err == nil {
		err = measure()
	}
	if err != nil {
		return Traffic{}, err
	}
	after, err := c.counters()
	return after.since(before), err
}

func (c *client) counters() (Traffic, error) {
	r, err := c.call(command{Op: opCounters, Size: 1})
	r.Traffic.add(c.traffic())
	return r.Traffic, err
}

func (c *client) latency(size int, f *Figures) error {
	c.randomize(size)
	c.echoed = reserve(c.echoed, size)
	c.roundTrips = c.roundTrips[:0]
	count, _, err := c.repeat(command{Op: opEcho, Size: uint32(size)}, c.pingPong)
	if err != nil {
		return err
	}
	if !bytes.Equal(c.sent, c.echoed) {
		return errCorrupt
	}
	timed := c.roundTrips[len(c.roundTrips)-count:]
	slices.Sort(timed)
	c.samples = count
	f.P50 = halfTrip(timed, 2)
	f.P99 = halfTrip(timed, 100)
	f.P999 = halfTrip(timed, 1000)
	return nil
}

// pingPong reads the clock once a round trip, so no time goes uncounted. It does so
// while the message travels, since a reading is a tenth of a trip in shared memory.
// The first send and the last receive together make one sample.
func (c *client) pingPong(count int) error {
	c.roundTrips = slices.Grow(c.roundTrips, count)
	first := len(c.roundTrips)
	start := time.Now()
	var last time.Duration
	for range count {
		if err := c.send(c.sent); err != nil {
			return err
		}
		now := time.Since(start)
		c.roundTrips = append(c.roundTrips, now-last)
		last = now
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
	cmd := command{Op: opStream, Size: uint32(size)}
	c.randomize(cmd.span())
	window := cmd.window(c.sent)
	count, elapsed, err := c.repeat(cmd, func(count int) error { return c.sendStream(window, count) })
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

// verify checks the last window that the server received.
func (c *client) verify(size int) error {
	r, err := c.call(command{Op: opChecksum, Size: uint32(size)})
	if err == nil && r.Checksum != crc32.ChecksumIEEE(c.sent) {
		return errCorrupt
	}
	return err
}

// randomize fills the message anew, so that bytes left from an earlier one cannot pass a check.
func (c *client) randomize(size int) {
	c.sent = reserve(c.sent, size)
	_, _ = rand.Read(c.sent) // It never fails.
}

// repeat warms up, and then runs batches for the set duration. It returns how many
// iterations those made and their time, which excludes the commands between them.
func (c *client) repeat(cmd command, batch func(count int) error) (count int, elapsed time.Duration, err error) {
	cmd.Count = 1
	for _, phase := range []time.Duration{c.duration / 5, c.duration} {
		count = 0
		elapsed = 0
		for count == 0 || elapsed < phase {
			if _, err := c.call(cmd); err != nil {
				return 0, 0, err
			}
			start := time.Now()
			if err := batch(int(cmd.Count)); err != nil {
				return 0, 0, err
			}
			took := time.Since(start)
			count += int(cmd.Count)
			elapsed += took
			growth := min(float64(min(c.duration/8, longestBatch))/float64(took+1), 4)
			cmd.Count = uint32(min(max(float64(cmd.Count)*growth, 1), maxCount))
		}
	}
	return count, elapsed, nil
}

func (c *client) call(cmd command) (reply, error) {
	c.setTimeout(cmd.timeout())
	if err := put(c, cmd); err != nil {
		return reply{}, err
	}
	r, err := get[reply](c)
	if err == nil && r.Refused {
		err = errors.New("the server refused: use smaller sizes, and the same version of xnic on both hosts")
	}
	return r, err
}

// RoundTrips are percentiles of a full round trip of short messages, in microseconds.
// They are 0 where a round had too few samples to tell.
type RoundTrips struct {
	P50     float64 `json:"p50_us"`
	P99     float64 `json:"p99_us,omitzero"`
	P999    float64 `json:"p999_us,omitzero"`
	Samples int     `json:"samples" rounds:"sum"`
}

const (
	pingSize    = 8
	tripsFormat = "%8s %8s %8s %9v"
)

var tripsHeading = fmt.Sprintf(tripsFormat, "p50", "p99", "p99.9", "samples")

func (r RoundTrips) cells() string {
	return fmt.Sprintf(tripsFormat, figure(r.P50), figure(r.P99), figure(r.P999), r.Samples)
}

func (c *client) ping(r *RoundTrips) error {
	var half Figures
	err := c.latency(pingSize, &half)
	*r = RoundTrips{P50: 2 * half.P50, P99: 2 * half.P99, P999: 2 * half.P999, Samples: c.samples}
	return err
}
