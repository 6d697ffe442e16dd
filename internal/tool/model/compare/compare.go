// Package compare runs every algorithm in the simulator, to compare the model's picks and
// the built-in defaults with the best.
package compare

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

// MaxRanks bounds the memory for the plans of all ranks.
const MaxRanks = 1024

// Config lists the cases: each of its values with each of the others.
type Config struct {
	Operations   []plan.Operation
	Gigabits     []float64
	RanksPerHost []int
	Ranks, Sizes []int
	Progress     io.Writer
}

// A Case is one call on one cluster, by every method.
type Case struct {
	Gigabits     float64 `json:"gigabits"`
	RanksPerHost int     `json:"ranks_per_host"`
	Ranks        int     `json:"ranks"`
	Operation    string  `json:"operation"`
	Size         int     `json:"bytes"`
	// Times are simulated, and by method.
	Times   map[string]time.Duration `json:"simulated_ns"`
	Best    string                   `json:"best"`
	Pick    string                   `json:"pick"`
	Default string                   `json:"default"`
	// Predicted is the model's time for its pick.
	Predicted time.Duration `json:"predicted_ns"`
}

// Run simulates the cases that have more than one method.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	var cases []Case
	for _, gigabits := range cfg.Gigabits {
		c := cluster(gigabits)
		profile, err := profileOf(c)
		if err != nil {
			return nil, err
		}
		for _, perHost := range cfg.RanksPerHost {
			for _, ranks := range cfg.Ranks {
				fmt.Fprintf(cfg.Progress, "%g Gbit/s: %d ranks, %d to a host\n", gigabits, ranks, perHost)
				more, err := cfg.sweep(ctx, c, profile, Case{Gigabits: gigabits, RanksPerHost: perHost, Ranks: ranks})
				if err != nil {
					return nil, err
				}
				cases = append(cases, more...)
			}
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("there is nothing to compare: %v has one method on these clusters; xnic model predict prices it",
			cfg.Operations)
	}
	return newReport(cases), nil
}

func (cfg *Config) check() error {
	if slices.ContainsFunc(slices.Concat(cfg.Ranks, cfg.RanksPerHost), func(n int) bool { return n < 1 || n > MaxRanks }) {
		return fmt.Errorf("the simulator takes from 1 to %d ranks; xnic model predict takes more", MaxRanks)
	}
	for _, gigabits := range cfg.Gigabits {
		if err := model.CheckRate(gigabits); err != nil {
			return err
		}
	}
	return nil
}

func (cfg *Config) sweep(ctx context.Context, cluster *sim.Cluster, profile *model.Profile, c Case) (cases []Case, err error) {
	shape := model.Blocks(c.Ranks, c.RanksPerHost)
	picker := model.NewPicker(profile, shape)
	pricer := model.NewPricer(profile, shape)
	for _, o := range cfg.Operations {
		methods := shape.Methods(o)
		sizes := cfg.Sizes
		if len(methods) == 1 {
			continue
		} else if o == plan.Barrier {
			sizes = []int{0}
		}
		for _, size := range sizes {
			pick := picker.Pick(o, size)
			c.Operation = o.String()
			c.Size = size
			c.Times = map[string]time.Duration{}
			c.Best = methods[0].String()
			c.Pick = pick.String()
			c.Default = plan.Default(o, shape, size).String()
			c.Predicted = time.Duration(pricer.Price(o, pick, size))
			for _, m := range methods {
				took, err := cluster.Time(&plan.Call{Operation: o, Method: m, Size: size, Element: 1}, shape)
				if err != nil {
					return nil, fmt.Errorf("%v by %v: %w", o, m, err)
				}
				c.Times[m.String()] = took
				if took < c.Times[c.Best] {
					c.Best = m.String()
				}
			}
			cases = append(cases, c)
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
	}
	return cases, nil
}
