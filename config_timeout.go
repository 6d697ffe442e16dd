package xnic

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	peerTimeoutVariable = "XNIC_PEER_TIMEOUT"

	defaultPeerTimeout = 30 * time.Second
	// jobPeerTimeout lets a rank stand at a breakpoint. It is about how long TCP resends on
	// Linux. A job can afford it, since its launcher reports the ranks and hosts that die.
	jobPeerTimeout = 15 * time.Minute

	minPeerTimeout = 10 * time.Millisecond
	// maxPeerTimeout is as good as for ever, and no deadline that is computed from it overflows.
	maxPeerTimeout = 100 * 365 * 24 * time.Hour
)

// completeTimeouts sets PeerTimeout and dialTimeout. A time that the user gives counts for both.
func (c *Config) completeTimeouts() (err error) {
	if c.PeerTimeout == 0 {
		c.PeerTimeout, err = parsePeerTimeout(os.Getenv(peerTimeoutVariable))
		if err != nil {
			return err
		}
	}
	if c.PeerTimeout != 0 {
		c.PeerTimeout = min(c.PeerTimeout, maxPeerTimeout)
		c.dialTimeout = c.PeerTimeout
		return atLeast("PeerTimeout", c.PeerTimeout, minPeerTimeout)
	}
	c.dialTimeout = defaultPeerTimeout
	c.PeerTimeout = defaultPeerTimeout
	if c.InJob {
		c.PeerTimeout = jobPeerTimeout
	}
	return nil
}

// parsePeerTimeout reads the value of XNIC_PEER_TIMEOUT, and returns zero for a blank one.
func parsePeerTimeout(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, nil
	}
	timeout, err := time.ParseDuration(text)
	_, notANumber := strconv.ParseFloat(text, 64)
	var fault string
	switch {
	case err == nil && timeout >= minPeerTimeout:
		return timeout, nil
	case err == nil && timeout == 0:
		fault = "could mean the default or no limit: unset it for the default, or give a long time such as 1000h"
	case err == nil:
		fault = fmt.Sprintf("must be at least %v", minPeerTimeout)
	case notANumber == nil:
		fault = "has no unit: write a time such as 90s, 15m or 2h"
	default:
		fault = "is not a time such as 90s, 15m or 1h30m: the units are ms, s, m and h, with no space before them"
	}
	return 0, fmt.Errorf("%w: %s is %q, which %s", ErrInvalid, peerTimeoutVariable, text, fault)
}
