package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
)

const (
	// batchTime is long beside a reading of the clock, and short beside the gaps between
	// a host's interruptions. mpi/collectives.c has the same.
	batchTime = time.Millisecond
	// maxBuffer bounds the blocks of all ranks together, which each rank holds twice.
	maxBuffer = 1 << 30
)

// A timing holds what the slowest rank took for each batch of Count calls.
type timing struct {
	Count   int       `json:"count"`
	Seconds []float64 `json:"seconds"`
}

func (t timing) microseconds() float64 { return 1e6 * middle(t.Seconds) / float64(t.Count) }

// CollectivesAsJob is a rank's part in timing collectives. Only rank 0 gets a report.
func CollectivesAsJob(ctx context.Context, cfg CollectiveConfig) (*CollectiveReport, error) {
	rows, err := cfg.rows()
	if err != nil {
		return nil, err
	}
	job, err := xnic.Join(ctx, cfg.endpoint(""))
	if err != nil {
		return nil, err
	}
	if size := slices.Max(cfg.Sizes); size > maxBuffer/job.Size() {
		return nil, errors.Join(fmt.Errorf("%d blocks of %s exceed the limit of %s: use smaller sizes", job.Size(), formatSize(size), formatSize(maxBuffer)), job.Close())
	}
	if err := cfg.fill(ctx, job, rows); err != nil {
		return nil, err // the launcher ends the other ranks
	}
	if job.Rank() != 0 {
		return nil, job.Close()
	}
	report := &CollectiveReport{Ranks: job.Size(), Rounds: cfg.Rounds, Endpoint: job.Info().String(), Traffic: trafficOf(job.Endpoint), Rows: rows}
	for rank := range job.Size() {
		report.Hosts = max(report.Hosts, job.Host(rank)+1)
	}
	return report, job.Close()
}

func (c CollectiveConfig) fill(ctx context.Context, job *xnic.Job, rows []CollectiveRow) error {
	times := make([][]float64, len(rows))
	for round := range c.Rounds {
		if job.Rank() == 0 {
			fmt.Fprintf(c.Progress, "round %d of %d\n", round+1, c.Rounds)
		}
		for _, i := range rotation(round, len(rows)) {
			t, err := timeRow(ctx, job.Group, rows[i], c.Duration)
			if err != nil {
				return fmt.Errorf("%s of %d bytes, algorithm %s: %w", rows[i].Operation, rows[i].Size, rows[i].Algorithm, err)
			}
			times[i] = append(times[i], t.microseconds())
		}
	}
	for i := range rows {
		rows[i].Xnic = middle(times[i])
	}
	return nil
}

// timeRow works on a copy of all, so that a forced algorithm does not touch the timing's own calls.
func timeRow(ctx context.Context, all *xnic.Group, row CollectiveRow, duration time.Duration) (timing, error) {
	g, err := all.Split(ctx, 0, 0)
	if err == nil && row.Algorithm != DefaultAlgorithm {
		err = g.Force(row.Operation + "=" + row.Algorithm)
	}
	if err != nil {
		return timing{}, err
	}
	c, t := newCollective(g, row.operation, row.Size), timing{Count: 1}
	batch := func() (took time.Duration) {
		if err == nil {
			took, err = c.batch(ctx, all, t.Count)
		}
		return took
	}
	batch() // makes the connections
	// Two long batches running are no accident.
	for long := 0; long < 2 && err == nil; {
		if long++; batch() < batchTime {
			long, t.Count = 0, 2*t.Count
		}
	}
	for spent := time.Duration(0); spent < duration && err == nil; {
		took := batch()
		spent, t.Seconds = spent+took, append(t.Seconds, took.Seconds())
	}
	return t, err
}

// batch returns what the slowest rank took for count calls, so all ranks decide alike.
func (c *collective) batch(ctx context.Context, all *xnic.Group, count int) (time.Duration, error) {
	clear(c.out)
	if err := all.Barrier(ctx); err != nil {
		return 0, err
	}
	started := time.Now()
	for range count {
		if err := c.call(ctx); err != nil {
			return 0, err
		}
	}
	took := []time.Duration{time.Since(started)}
	if err := xnic.Allreduce(ctx, all, took, took, xnic.Max); err != nil {
		return 0, err
	}
	return took[0], c.check()
}
