package bench

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// Conditions are what every study reports beside its figures.
type Conditions struct {
	CPUs   []int `json:"cpus"`
	Rounds int   `json:"rounds"`
	// Endpoint is how the client's endpoint describes itself.
	Endpoint string `json:"endpoint"`
	// Traffic shows which device carried the data.
	Traffic Ends `json:"traffic"`
}

func (c Conditions) footer() string {
	both := c.Traffic.Client
	both.add(c.Traffic.Server)
	return fmt.Sprintf("\nRounds: %d, on CPUs %d and %d. Figures are medians, counts are totals, and contents were checked.\n"+
		"Endpoint: %s\nDatagrams at all ends: %s.\n", c.Rounds, c.CPUs[0], c.CPUs[1], c.Endpoint, both)
}

// A study compares variants of a trial in one lab.
type study struct {
	*lab.Lab
	config     Config
	worker     []string
	key        []byte
	conditions Conditions
}

// A variant is one contender of a study.
type variant struct {
	name    string
	job     job
	client  seat
	servers []seat
	prepare func() error // if not nil, sets the lab up before each heat
}

// newStudy builds the lab, which the caller closes.
func newStudy(cfg Config, worker []string, layout lab.Config) (*study, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	cpus, err := twoCPUs()
	if err != nil {
		return nil, err
	}
	l, err := newLab(layout)
	if err != nil {
		return nil, err
	}
	return &study{l, cfg, worker, xnic.NewKey(), Conditions{CPUs: cpus, Rounds: cfg.Rounds}}, nil
}

func newLab(layout lab.Config) (*lab.Lab, error) {
	l, err := lab.New(layout)
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("this benchmark builds hosts out of network namespaces, so run it with sudo: %w", err)
	}
	return l, err
}

// pair returns a variant with the client on the first host and CPU, and the server on the second.
func (s *study) pair(name string, j job) variant {
	cpus := s.conditions.CPUs
	return variant{name: name, job: j, client: labSeat(s.Hosts[0], cpus[0]), servers: []seat{labSeat(s.Hosts[1], cpus[1])}}
}

// run returns the results by variant, and then by round.
func (s *study) run(ctx context.Context, variants ...variant) ([][]result, error) {
	results := make([][]result, len(variants))
	for round := range s.config.Rounds {
		for _, i := range rotation(round, len(variants)) {
			fmt.Fprintf(s.config.Progress, "round %d of %d: %s\n", round+1, s.config.Rounds, variants[i].name)
			r, err := s.heat(ctx, variants[i], round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", variants[i].name, err)
			}
			results[i] = append(results[i], r)
			s.conditions.Endpoint = r.Endpoint
			s.conditions.Traffic.Client.add(r.Traffic.Client)
			s.conditions.Traffic.Server.add(r.Traffic.Server)
		}
	}
	return results, nil
}

func (s *study) heat(ctx context.Context, v variant, round int) (result, error) {
	if v.prepare != nil {
		if err := v.prepare(); err != nil {
			return result{}, err
		}
	}
	j := v.job
	j.Config, j.Contender, j.Round, j.Key = s.config, Xnic, round, s.key
	return runWorkers(ctx, s.worker, j, v.client, v.servers...)
}
