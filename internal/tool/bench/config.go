package bench

import (
	"errors"
	"io"
	"time"

	"github.com/xnic-net/xnic"
)

// Config says what to measure.
type Config struct {
	Sizes    Sizes
	Rounds   int
	Duration time.Duration // of each measurement: two for each size, contender and round

	// These go to xnic.Config. All else there keeps its default.
	Device     xnic.Device
	Protection xnic.Protection
	Attach     xnic.Attach

	Profiles string    // a folder for CPU profiles, if not empty
	Progress io.Writer `json:"-"`
}

func (c Config) validate() error {
	if len(c.Sizes) == 0 || c.Rounds < 1 || c.Duration <= 0 {
		return errors.New("a benchmark needs a size, a round and a duration above zero")
	}
	return nil
}
