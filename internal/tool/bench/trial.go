package bench

import "io"

// A trial is what the workers of a study do in one heat.
type trial string

const (
	capTrial     trial = "cap"
	incastTrial  trial = "incast"
	passingTrial trial = "passing"
	lossTrial    trial = "loss"
	overlapTrial trial = "overlap"
	fitTrial     trial = "fit"
	scaleTrial   trial = "scale"
)

// serveTrial is the server's side of a trial, or of a sweep.
func (w *worker) serveTrial(t *endpointTransport) error {
	switch w.Trial {
	case capTrial:
		return serve(unposted{endpointTransport: t})
	case fitTrial:
		return newProber(t, 0).serve()
	case incastTrial:
		return w.flood(t)
	case scaleTrial:
		w.Burden.post(t)
	case passingTrial:
		transfer := t.endpoint.StartRecv(t.peer, bulkTag, make([]byte, transferSize))
		defer discard(transfer)
	}
	return serve(t)
}

// measureTrial is the client's side. Only an incast has more than one session.
func (w *worker) measureTrial(sessions []*endpointTransport, r *result) (err error) {
	if w.Trial == incastTrial {
		return w.gather(sessions, r)
	}
	t := sessions[0]
	c := &client{transport: t, duration: w.Duration}
	switch w.Trial {
	case fitTrial:
		r.Fit, err = measureFit(t, w.Config, io.Discard)
		return err
	case capTrial:
		r.Cap, err = w.measureCap(c, t)
	case passingTrial:
		r.Passing, err = measurePassing(c, t)
	case lossTrial:
		r.Loss, err = measureLoss(c, w.Sizes[0])
	case scaleTrial:
		r.Scale, err = w.Burden.measure(c, t)
	case overlapTrial:
		r.Overlap, err = w.measureOverlap(c, t)
	default:
		r.Figures, err = c.sweep(w.Sizes)
	}
	if err == nil {
		r.Traffic, err = c.finish()
	}
	return err
}
