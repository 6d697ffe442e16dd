package bench

import (
	"fmt"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
	"github.com/xnic-net/xnic/pmi"
)

// A FitReport is the model of one pair of endpoints.
type FitReport struct {
	*fit.Fit
	Setting Setting `json:"setting"`
	// Traffic is the client's, and shows which way carried the data.
	Traffic Traffic `json:"traffic"`
	Copy    float64 `json:"copy_ns_per_byte"`
}

// Fit fits the model to two hosts of a lab or, without privileges, to two processes on this host.
// In a job it fits it to two ranks. The report is a *FitReport.
func Fit(h *Harness) (fmt.Stringer, error) {
	if pmi.Launched() {
		serve := func(t *endpointTransport) error { return newProber(t, 0).serve() }
		return h.betweenRanks("xnic model fit", serve, func(t *endpointTransport, setting Report) (fmt.Stringer, error) {
			r, err := h.fitSession(t)
			if err != nil {
				return nil, err
			}
			setting.Endpoint = t.endpoint.Info().String()
			return r.in(setting), nil
		})
	}
	setting, err := h.tryLab()
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(h.Progress, "measuring %d sizes in %d rounds\n", len(fit.Sizes()), h.Rounds)
	r, err := runWorkers[*FitReport](h, contender{Name: Xnic, Workload: "fit"})
	if err != nil {
		return nil, err
	}
	return r.Value.in(Report{Setting: setting, Conditions: h.conditions}), nil
}

func measureFit(w *worker) (any, error) {
	return (&Harness{Config: w.Config}).fitSession(w.sessions[0])
}
func serveFit(w *worker) error { return newProber(w.sessions[0], 0).serve() }

// fitSession runs all rounds over one session, and ends it.
func (h *Harness) fitSession(t *endpointTransport) (*FitReport, error) {
	p := newProber(t, h.Duration)
	rounds, err := alternate(h, []Contender{Xnic}, func(Contender) (fit.Measurements, error) { return p.measure() })
	if err != nil {
		return nil, err
	}
	err = p.finish()
	return &FitReport{Fit: fit.New(summarize(rounds[0])), Traffic: t.traffic(), Copy: p.copyPerByte()}, err
}

// in records where the fit was measured.
func (r *FitReport) in(setting Report) *FitReport {
	setting.Traffic.Client = r.Traffic
	r.Setting = setting.Setting
	r.Path.Note = setting.where() + "\n" + setting.path()
	return r
}

// Profile returns a profile with the measured path, and the other path of base if that is not nil.
func (r *FitReport) Profile(base *model.Profile) *model.Profile {
	p := &model.Profile{Format: model.Format, Version: model.Version, Copy: r.Copy, EagerLimit: fit.EagerLimit(r.Path, r.Copy)}
	if base != nil {
		p.Network = base.Network
		p.SharedMemory = base.SharedMemory
	}
	if !r.Traffic.mostly(r.Traffic.Shared) {
		p.Network = r.Path
		return p
	}
	p.SharedMemory = r.Path
	if p.Network != nil {
		p.EagerLimit = base.EagerLimit // The network's limit takes precedence.
	}
	return p
}

// String returns the report as text.
func (r *FitReport) String() string {
	return fmt.Sprintf("%s\n\n%sPackets at the client: %s.\n", r.Path.Note, r.Fit, r.Traffic)
}
