package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/xnic-net/xnic"
)

// Job is a rank's part in measuring xnic between rank 0 and the first rank on another
// host, or rank 1 if there is none. Only rank 0 gets a report.
func Job(ctx context.Context, cfg Config) (*Report, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	job, err := xnic.Join(ctx, cfg.endpoint(""))
	if err != nil {
		return nil, err
	}
	if job.Size() == 1 {
		return nil, errors.Join(errors.New("a job of one rank has nothing to measure: start two, as in xnic run -n 2 xnic bench"), job.Close())
	}
	report, err := takePart(ctx, cfg, job)
	if err != nil {
		return nil, err // the launcher ends the other ranks
	}
	return report, job.Close()
}

func takePart(ctx context.Context, cfg Config, job *xnic.Job) (*Report, error) {
	switch partner := partnerOf(job); job.Rank() {
	case partner:
		t := newEndpointTransport(ctx, job.Endpoint, 0)
		defer t.Close()
		return nil, serve(t)
	case 0:
		t := newEndpointTransport(ctx, job.Endpoint, partner)
		defer t.Close()
		report := &Report{
			Setting: BetweenRanks, Server: fmt.Sprintf("rank %d at %s", partner, job.PeerAddr(partner)),
			Rounds: cfg.Rounds, Endpoint: job.Info().String(),
		}
		return report, measure(t, cfg, report)
	}
	return nil, nil
}

func partnerOf(job *xnic.Job) int {
	for rank := range job.Size() {
		if job.Host(rank) != job.Host(0) {
			return rank
		}
	}
	return 1
}
