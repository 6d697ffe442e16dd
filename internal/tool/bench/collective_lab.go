package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
)

// A collectiveContest runs xnic and MPICH in turn on one cluster.
type collectiveContest struct {
	CollectiveConfig
	cluster      *cluster
	rank         []string
	mpich        *mpiProgram
	report       CollectiveReport
	ours, theirs [][]float64 // by row, and then by round
}

// CollectivesInLab times collectives on two lab hosts, in turn with MPICH over TCP. rank
// is a command line of the xnic command that prints one round of CollectivesAsJob as JSON.
func CollectivesInLab(ctx context.Context, cfg CollectiveConfig, rank []string) (*CollectiveReport, error) {
	rows, err := cfg.rows()
	if err != nil {
		return nil, err
	}
	c := collectiveContest{CollectiveConfig: cfg, rank: rank, ours: make([][]float64, len(rows)), theirs: make([][]float64, len(rows))}
	if c.cluster, err = newCluster(rank[0]); err != nil {
		return nil, err
	}
	defer c.cluster.Close()
	c.report = CollectiveReport{Ranks: 2, Hosts: 2, CPUs: c.cluster.cpus, Rounds: cfg.Rounds, Rows: rows}
	if c.cluster.cpus[0] == c.cluster.cpus[1] {
		c.report.WhyNoMPICH = "it never yields a CPU, so each rank needs its own"
	} else if c.mpich, err = buildMPI(ctx, mpiCompiler, "collectives"); errors.Is(err, exec.ErrNotFound) {
		c.report.WhyNoMPICH = errNoMPI.Error()
	} else if err != nil {
		return nil, err
	} else {
		defer c.mpich.remove()
	}
	return &c.report, c.run(ctx)
}

func (c *collectiveContest) run(ctx context.Context) error {
	names, heats := []string{"xnic", "MPICH"}, []func(context.Context) error{c.runXnic}
	if c.mpich != nil {
		heats = append(heats, c.runMPICH)
	}
	for round := range c.Rounds {
		for _, i := range rotation(round, len(heats)) {
			fmt.Fprintf(c.Progress, "round %d of %d: %s\n", round+1, c.Rounds, names[i])
			if err := heats[i](ctx); err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
		}
	}
	for i := range c.report.Rows {
		row := &c.report.Rows[i]
		if row.Xnic = middle(c.ours[i]); c.mpich != nil {
			row.MPICH = middle(c.theirs[i])
			row.Speedup = ratio(row.MPICH, row.Xnic)
		}
	}
	return nil
}

func (c *collectiveContest) runXnic(ctx context.Context) error {
	printed, err := c.cluster.run(ctx, nil, c.rank...)
	if err != nil {
		return err
	}
	var r CollectiveReport
	if err := json.Unmarshal(printed.Bytes(), &r); err != nil || len(r.Rows) != len(c.ours) || r.Hosts != 2 {
		return errors.Join(fmt.Errorf("the job printed %q", printed), err)
	}
	for i, row := range r.Rows {
		c.ours[i] = append(c.ours[i], row.Xnic)
	}
	c.report.Endpoint = r.Endpoint
	c.report.Traffic.add(r.Traffic)
	return nil
}

// runMPICH times each operation and size once, by the algorithm that MPICH picks.
func (c *collectiveContest) runMPICH(ctx context.Context) error {
	rows, argv := c.report.Rows, []string{c.mpich.path, fmt.Sprint(c.Duration.Seconds())}
	repeats := func(i int) bool {
		return i > 0 && rows[i].Operation == rows[i-1].Operation && rows[i].Size == rows[i-1].Size
	}
	for i, row := range rows {
		if !repeats(i) {
			argv = append(argv, row.Operation, strconv.Itoa(row.Size))
		}
	}
	before, beforeErr := c.cluster.bytesCarried()
	printed, err := c.cluster.run(ctx, mpichOverTCP(c.cluster.Hosts[0].Interface), argv...)
	after, afterErr := c.cluster.bytesCarried()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	var t timing
	text, lines, due := printed.String(), json.NewDecoder(printed), 0
	for i, row := range rows {
		if !repeats(i) {
			if err := lines.Decode(&t); err != nil || len(t.Seconds) == 0 {
				return errors.Join(fmt.Errorf("the job printed %q", text), err)
			}
			due += t.Count * len(t.Seconds) * max(row.Size, 1)
		}
		c.theirs[i] = append(c.theirs[i], t.microseconds())
	}
	if after-before < uint64(due) {
		return fmt.Errorf("the link carried %d bytes, too few for the %d of the calls", after-before, due)
	}
	return nil
}
