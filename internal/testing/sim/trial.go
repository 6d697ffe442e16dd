package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
)

// A Tally counts what happened in runs, to show what they have covered.
type Tally map[string]uint64

// A trial is what every seeded run has, whether of a scenario or of a service.
type trial struct {
	random  *rand.Rand
	network *Network
	tally   Tally
	faults  []error
}

// play runs the phases until one fails, and returns the promises that were broken.
func (t *trial) play(phases ...func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("at %v: panic: %v", t.network.Now, r)
		}
	}()
	for _, phase := range phases {
		if !t.failed() {
			phase()
		}
	}
	return errors.Join(t.faults...)
}

func (t *trial) failed() bool { return len(t.faults) > 0 }

func (t *trial) failf(format string, args ...any) {
	if len(t.faults) < 5 {
		t.faults = append(t.faults, fmt.Errorf("at %v: %s", t.network.Now, fmt.Sprintf(format, args...)))
	}
}
