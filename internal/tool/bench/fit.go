package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
)

// A FitReport is the model of one pair of endpoints.
type FitReport struct {
	*fit.Fit
	Setting Setting `json:"setting"`
	// Traffic is the client's, and shows which way carried the data.
	Traffic Traffic `json:"traffic"`
	Copy    float64 `json:"copy_ns_per_byte"`
}

// FitLocal fits the model to two hosts of a lab or, without privileges, to two processes on this host.
func FitLocal(ctx context.Context, cfg Config, worker []string) (*FitReport, error) {
	cfg.Sizes = fit.Sizes()
	c, err := newContest(cfg, worker, OnLoopback)
	if err != nil {
		return nil, err
	}
	if l, err := lab.New(lab.Config{}); err == nil {
		defer l.Close()
		c.report.Setting, c.client, c.server = InLab, labSeat(l.Hosts[0], c.client.cpus...), labSeat(l.Hosts[1], c.server.cpus...)
	} else if !errors.Is(err, os.ErrPermission) {
		return nil, err
	}
	fmt.Fprintf(cfg.Progress, "measuring %d sizes in %d rounds\n", len(cfg.Sizes), cfg.Rounds)
	r, err := runWorkers(ctx, worker, job{Config: cfg, Contender: Xnic, Trial: fitTrial, Key: xnic.NewKey()}, c.client, c.server)
	if err != nil {
		return nil, err
	}
	r.Fit.describe(c.report, r.Endpoint)
	return r.Fit, nil
}

// FitJob is a rank's part in the same, between the ranks that Job measures. Only rank 0 gets a report.
func FitJob(ctx context.Context, cfg Config) (report *FitReport, err error) {
	cfg.Sizes = fit.Sizes()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	job, err := xnic.Join(ctx, cfg.endpoint(""))
	if err != nil {
		return nil, err
	}
	switch partner := partnerOf(job); {
	case job.Size() == 1:
		return nil, errors.Join(errors.New("a job of one rank has nothing to measure: start two, as in xnic run -n 2 xnic model fit"), job.Close())
	case job.Rank() == partner:
		err = newProber(newEndpointTransport(ctx, job.Endpoint, 0), 0).serve()
	case job.Rank() == 0:
		if report, err = measureFit(newEndpointTransport(ctx, job.Endpoint, partner), cfg, cfg.Progress); err == nil {
			report.describe(Report{Setting: BetweenRanks, Server: fmt.Sprintf("rank %d at %s", partner, job.PeerAddr(partner))}, job.Info().String())
		}
	}
	if err != nil {
		return nil, err // the launcher ends the other ranks
	}
	return report, job.Close()
}

func measureFit(t *endpointTransport, cfg Config, progress io.Writer) (*FitReport, error) {
	p, rounds := newProber(t, cfg.Duration), []fit.Measurements{}
	for round := range cfg.Rounds {
		fmt.Fprintf(progress, "round %d of %d\n", round+1, cfg.Rounds)
		m, err := p.measure()
		if err != nil {
			return nil, err
		}
		rounds = append(rounds, m)
	}
	median := func(figure func(fit.Measurements) float64) float64 { return middle(column(rounds, figure)) }
	m := fit.Measurements{
		Send:    median(func(m fit.Measurements) float64 { return m.Send }),
		Receive: median(func(m fit.Measurements) float64 { return m.Receive }),
		Gap:     median(func(m fit.Measurements) float64 { return m.Gap }),
		LongGap: median(func(m fit.Measurements) float64 { return m.LongGap }),
	}
	for i := range fit.Sizes() {
		m.OneWay = append(m.OneWay, median(func(m fit.Measurements) float64 { return m.OneWay[i] }))
		m.Exchange = append(m.Exchange, median(func(m fit.Measurements) float64 { return m.Exchange[i] }))
	}
	if err := p.finish(); err != nil {
		return nil, err
	}
	return &FitReport{Fit: fit.New(m), Traffic: t.traffic(), Copy: p.copyPerByte()}, nil
}

func (r *FitReport) describe(setting Report, endpoint string) {
	setting.Endpoint, setting.Traffic.Client = endpoint, r.Traffic
	r.Setting, r.Path.Note = setting.Setting, setting.where()+"\n"+setting.path()
}

// Profile returns one with the measured path, and the other path of base if that is not nil.
func (r *FitReport) Profile(base *model.Profile) *model.Profile {
	p := &model.Profile{Format: model.Format, Version: model.Version, Copy: r.Copy, EagerLimit: fit.EagerLimit(r.Path, r.Copy)}
	if base != nil {
		p.Network, p.SharedMemory = base.Network, base.SharedMemory
	}
	if !r.Traffic.mostly(r.Traffic.Shared) {
		p.Network = r.Path
	} else if p.SharedMemory = r.Path; p.Network != nil {
		p.EagerLimit = base.EagerLimit // the network decides
	}
	return p
}

// String returns the report as text.
func (r *FitReport) String() string {
	return fmt.Sprintf("%s\n\n%sPackets at the client: %s.\n", r.Path.Note, r.Fit, r.Traffic)
}
