package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A contest runs the contenders in turn on this machine.
type contest struct {
	Config
	worker         []string
	client, server seat

	report Report
	sweeps sweeps
	attach xnic.Attach // as xnic's endpoint reported it; empty without AF_XDP
}

// newContest seats both ends on this host.
func newContest(cfg Config, worker []string, setting Setting) (*contest, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cpus, err := twoCPUs()
	if err != nil {
		return nil, err
	}
	return &contest{
		Config: cfg, worker: worker, client: loopbackSeat(cpus[0]), server: loopbackSeat(cpus[1]),
		sweeps: sweeps{}, report: Report{Setting: setting, CPUs: cpus, Rounds: cfg.Rounds},
	}, nil
}

// Local compares xnic with the baselines in a lab or, without privileges, on this host.
// worker is a command line that calls Work.
func Local(ctx context.Context, cfg Config, worker []string) (Report, error) {
	c, err := newContest(cfg, worker, OnLoopback)
	if err != nil {
		return Report{}, err
	}
	if l, err := lab.New(lab.Config{}); err == nil {
		defer l.Close()
		c.report.Setting, c.client, c.server = InLab, labSeat(l.Hosts[0], c.client.cpus...), labSeat(l.Hosts[1], c.server.cpus...)
	} else if !errors.Is(err, os.ErrPermission) {
		return Report{}, err
	}
	return c.run(ctx, Xnic, RawXDP, TCP)
}

// SharedMemory compares xnic with UCX between two processes on this host.
func SharedMemory(ctx context.Context, cfg Config, worker []string) (Report, error) {
	c, err := newContest(cfg, worker, InMemory)
	if err != nil {
		return Report{}, err
	}
	report, err := c.run(ctx, Xnic, UCXPosix)
	if err == nil && !report.inSharedMemory() {
		return Report{}, fmt.Errorf("shared memory did not carry the data: the client counted %s, with %s", report.Traffic.Client, report.Endpoint)
	}
	return report, err
}

func (c *contest) run(ctx context.Context, contenders ...Contender) (Report, error) {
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
	run := runWorkers
	if contender == UCXPosix || contender == UCXTCP {
		run = runUCX
	}
	result, err := run(ctx, c.worker, j, c.client, c.server)
	if err != nil {
		return err
	}
	c.sweeps[contender] = append(c.sweeps[contender], result.Figures)
	c.report.WhyNoUCX = cmp.Or(c.report.WhyNoUCX, result.WhyNoUCX)
	if contender == Xnic {
		c.report.Endpoint, c.attach = result.Endpoint, result.Attach
		c.report.Traffic.Client.add(result.Traffic.Client)
		c.report.Traffic.Server.add(result.Traffic.Server)
	}
	return nil
}
