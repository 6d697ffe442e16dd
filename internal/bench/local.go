// Package bench measures xnic through its public API, beside raw AF_XDP frames and
// kernel TCP.
//
// Every contender is a transport, and the same client and server drive them all. The
// client orders batches until its time is up, so a slow link makes a run no longer.
//
// A study measures xnic against itself under some strain: see Cap, Incast, Loss and Overlap.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/lab"
)

// Config says what to measure.
type Config struct {
	Sizes    Sizes
	Rounds   int
	Duration time.Duration // of each measurement: two for each size, contender and round

	// These go to xnic.Config. All else there keeps its default.
	Device     xnic.Device
	Protection xnic.Protection
	Attach     xnic.Attach

	Profiles string    // a folder for CPU profiles, if not empty
	Progress io.Writer `json:"-"`
}

func (c Config) validate() error {
	if len(c.Sizes) == 0 || c.Rounds < 1 || c.Duration <= 0 {
		return errors.New("a benchmark needs a size, a round and a duration above zero")
	}
	return nil
}

// A contest runs the contenders in turn on this machine.
type contest struct {
	Config
	worker         []string
	client, server seat

	report Report
	sweeps sweeps
	attach xnic.Attach // as xnic's endpoint reported it; empty without AF_XDP
}

// Local compares xnic with the baselines in a lab or, without privileges, on loopback.
// worker is a command line that calls Work.
func Local(ctx context.Context, cfg Config, worker []string) (Report, error) {
	if err := cfg.validate(); err != nil {
		return Report{}, err
	}
	cpus, err := twoCPUs()
	if err != nil {
		return Report{}, err
	}
	c := contest{Config: cfg, worker: worker, sweeps: sweeps{}, report: Report{CPUs: cpus, Rounds: cfg.Rounds}}
	switch l, err := lab.New(lab.Config{}); {
	case err == nil:
		defer l.Close()
		c.report.Setting, c.client, c.server = InLab, labSeat(l.Hosts[0], cpus[0]), labSeat(l.Hosts[1], cpus[1])
	case errors.Is(err, os.ErrPermission):
		c.report.Setting, c.client, c.server = OnLoopback, loopbackSeat(cpus[0]), loopbackSeat(cpus[1])
	default:
		return Report{}, err
	}
	return c.run(ctx)
}

// rotation returns the order of n contenders in a round. It changes from one round to
// the next, so that drift in the machine favours none.
func rotation(round, n int) []int {
	turns := make([]int, n)
	for i := range turns {
		turns[i] = (round + i) % n
	}
	return turns
}

func (c *contest) run(ctx context.Context) (Report, error) {
	contenders := []Contender{Xnic, RawXDP, TCP}
	for round := range c.Rounds {
		for _, i := range rotation(round, len(contenders)) {
			contender := contenders[i]
			if contender == RawXDP && c.attach == "" {
				continue
			}
			fmt.Fprintf(c.Progress, "round %d of %d: %s\n", round+1, c.Rounds, contender)
			if err := c.heat(ctx, contender, round); err != nil {
				return Report{}, fmt.Errorf("%s: %w", contender, err)
			}
		}
	}
	c.report.Rows = c.sweeps.rows(c.Sizes)
	return c.report, nil
}

// heat runs one sweep in a new pair of processes, so that no contender's XDP program
// or threads are there to slow the next.
func (c *contest) heat(ctx context.Context, contender Contender, round int) error {
	j := job{Config: c.Config, Contender: contender, Round: round, Key: xnic.NewKey(), SharedCPU: c.client.cpus[0] == c.server.cpus[0]}
	if contender == RawXDP {
		j.Attach = c.attach
	}
	result, err := runWorkers(ctx, c.worker, j, c.client, c.server)
	if err != nil {
		return err
	}
	c.sweeps[contender] = append(c.sweeps[contender], result.Figures)
	if contender == Xnic {
		c.report.Endpoint, c.attach = result.Endpoint, result.Attach
		c.report.Traffic.Client.add(result.Traffic.Client)
		c.report.Traffic.Server.add(result.Traffic.Server)
	}
	return nil
}
