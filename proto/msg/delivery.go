package msg

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/channel"
)

// A delivery tracks the sends to one peer that have completed before they arrived. Their
// callers have gone, so a failure is kept until a flush or the shutdown reports it.
type delivery struct {
	sent     uint64           // counts the messages, as the peer's goodbye does
	end      channel.Position // of the last one
	failure  error
	reported bool // a flush has returned failure
}

func (d *delivery) add(end channel.Position) {
	d.sent++
	d.end = end
}

// fail keeps the first failure that has not been reported.
func (d *delivery) fail(cause error) {
	if d.unreported() == nil {
		d.failure = fmt.Errorf("%w; %w", cause, errUndelivered)
		d.reported = false
	}
}

// report returns the result of a flush.
func (d *delivery) report() error {
	d.reported = true
	return d.failure
}

// reportAfter is report for a peer that has gone. One that said goodbye after it had
// received everything has nothing to be flushed.
func (d *delivery) reportAfter(departure error) error {
	if err := d.report(); err != nil || errors.Is(departure, ErrPeerClosed) {
		return err
	}
	return departure
}

func (d *delivery) unreported() error {
	if d.reported {
		return nil
	}
	return d.failure
}

// forgetReported lets a connection carry on once every flush that a failure concerned has returned it.
func (d *delivery) forgetReported() {
	if d.reported {
		d.failure = nil
	}
}
