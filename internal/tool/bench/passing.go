package bench

import (
	"cmp"
	"errors"
	"time"
)

// transferSize costs little memory: the sender's pages are never written, and the
// receiver's only as far as the transfer gets.
const transferSize = 1 << 30

// PassingFigures compare short messages on an idle link with those that share it with
// a long transfer to the same peer.
type PassingFigures struct {
	Idle     RoundTrips `json:"idle"`
	Busy     RoundTrips `json:"busy"`
	BulkRate float64    `json:"bulk_packets_per_second"` // of the transfer meanwhile
}

func measurePassing(c *client, t *endpointTransport) (f PassingFigures, err error) {
	c.duration /= 2 // The two measurements share a heat.
	if f.Idle, err = c.ping(); err != nil {
		return f, err
	}
	transfer := t.endpoint.StartSend(t.peer, bulkTag, make([]byte, transferSize))
	defer discard(transfer)
	start := time.Now()
	if f.Busy, err = c.ping(); err != nil {
		return f, err
	}
	f.BulkRate = float64(t.endpoint.Stats().Link.BulkSent) / time.Since(start).Seconds()
	if _, done, err := transfer.Test(); done {
		return f, cmp.Or(err, errors.New("the transfer ended before the measurement: lower the rate or the duration"))
	}
	return f, nil
}

func medianPassing(rounds []result) PassingFigures {
	return PassingFigures{
		Idle:     medianTrips(rounds, func(r result) RoundTrips { return r.Passing.Idle }),
		Busy:     medianTrips(rounds, func(r result) RoundTrips { return r.Passing.Busy }),
		BulkRate: middle(column(rounds, func(r result) float64 { return r.Passing.BulkRate })),
	}
}
