package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic"
)

// An entrant is a contender of a comparison, with the name by which a user picks it.
type entrant struct {
	name string
	Contender
}

var entrants = []entrant{
	{"sealed", Sealed}, {"trusted", Trusted}, {"raw", RawXDP}, {"tcp", TCP}, {"ucx", UCXTCP}, {"libfabric", Libfabric}, {"mpich", MPICH},
}

// Entrants returns the names of all that Compare can measure.
func Entrants() (names []string) {
	for _, e := range entrants {
		names = append(names, e.name)
	}
	return names
}

// CompareConfig describes a comparison. Device and Attach apply to xnic alone.
type CompareConfig struct {
	Config
	Contenders []string // from Entrants
	Compiler   string   // the mpicc of an MPICH that has both libfabric and UCX
}

// A comparison runs sweeps in turn on one veth pair.
type comparison struct {
	CompareConfig
	*cluster
	worker         []string
	client, server seat
	mpi            *mpiProgram

	heats  []sweepHeat
	report SizesReport
}

// A sweepHeat is one way to run a contender. Of several, the best figures count.
type sweepHeat struct {
	Contender
	detail string
	run    func(context.Context) ([]Figures, error)
	rounds [][]Figures
}

// Compare measures xnic, sealed and trusted, in turn with its baselines. worker is a
// command line of the xnic command that calls Work.
func Compare(ctx context.Context, cfg CompareConfig, worker []string) (_ *SizesReport, err error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cfg.Sizes = slices.Compact(slices.Sorted(slices.Values(cfg.Sizes)))
	c := &comparison{CompareConfig: cfg, worker: worker}
	if c.cluster, err = newCluster(worker[0]); err != nil {
		return nil, err
	}
	defer c.close()
	c.client, c.server = labSeat(c.Hosts[0], c.cpus[0]), labSeat(c.Hosts[1], c.cpus[1])
	c.report = SizesReport{Conditions: Conditions{CPUs: c.cpus, Rounds: cfg.Rounds}, Versions: map[Contender]string{}, Absent: map[Contender]string{}}
	for _, e := range entrants {
		if slices.Contains(cfg.Contenders, e.name) {
			if err := c.enter(ctx, e.Contender); err != nil {
				return nil, fmt.Errorf("%s: %w", e.Contender, err)
			}
		}
	}
	for round := range cfg.Rounds {
		for _, i := range rotation(round, len(c.heats)) {
			h := &c.heats[i]
			fmt.Fprintf(cfg.Progress, "round %d of %d: %s%s\n", round+1, cfg.Rounds, h.Contender, h.detail)
			figures, err := h.run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s%s: %w", h.Contender, h.detail, err)
			}
			h.rounds = append(h.rounds, figures)
		}
	}
	c.report.summarize(cfg.Sizes, c.heats)
	return &c.report, nil
}

func (c CompareConfig) validate() error {
	unknown := func(name string) bool { return !slices.Contains(Entrants(), name) }
	if len(c.Contenders) == 0 || slices.ContainsFunc(c.Contenders, unknown) {
		return fmt.Errorf("the contenders must be among %s", strings.Join(Entrants(), ", "))
	}
	if c.Protection != "" {
		return errors.New("pick the protection with the contenders sealed and trusted")
	}
	return c.Config.validate()
}

func (c *comparison) close() {
	if c.Close(); c.mpi != nil {
		c.mpi.remove()
	}
}

// enter adds a contender's heats, or notes why it has none.
func (c *comparison) enter(ctx context.Context, contender Contender) (err error) {
	j := job{Config: c.Config, Contender: contender, Key: xnic.NewKey(), SharedCPU: c.cpus[0] == c.cpus[1]}
	switch contender {
	case Sealed, Trusted:
		j.Protection = map[Contender]xnic.Protection{Sealed: xnic.Sealed, Trusted: xnic.Trusted}[contender]
		c.enterWorkers(j, "")
	case RawXDP:
		for _, j.Attach = range []xnic.Attach{xnic.AttachGeneric, xnic.AttachNative} {
			c.enterWorkers(j, ", "+string(j.Attach))
		}
	case TCP:
		c.enterWorkers(j, "")
	case UCXTCP:
		pair := newUCXPair(j, c.client, c.server)
		if whyNot := pair.whyNot(); whyNot != "" {
			c.report.Absent[contender] = whyNot
			return nil
		}
		c.heats = append(c.heats, sweepHeat{Contender: contender, run: pair.sweep})
		c.report.Versions[contender], err = versionBeside(ctx, ucxProgram, "ucx_info", "-v")
	default:
		err = c.enterMPICH(ctx, contender)
	}
	return err
}

func (c *comparison) enterWorkers(j job, detail string) {
	c.heats = append(c.heats, sweepHeat{Contender: j.Contender, detail: detail, run: func(ctx context.Context) ([]Figures, error) {
		r, err := runWorkers(ctx, c.worker, j, c.client, c.server)
		if j.Round++; j.Contender == Sealed || c.report.Endpoint == "" {
			c.report.Endpoint = r.Endpoint
		}
		c.report.Traffic.Client.add(r.Traffic.Client)
		c.report.Traffic.Server.add(r.Traffic.Server)
		return r.Figures, err
	}})
}
