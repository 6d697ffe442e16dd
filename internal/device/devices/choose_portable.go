//go:build !linux || portable

package devices

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/internal/device/netdev"
)

func (c *Config) choose() (Choice, error) {
	reason := "this system has no AF_XDP"
	switch c.Kind {
	case XDP, Node, DPDK:
		return Choice{}, fmt.Errorf("the device %q needs Linux: %w; use %q or %q", c.Kind, errors.ErrUnsupported, UDP, Auto)
	case UDP:
		reason = askedFor
	}
	dev, err := netdev.Open(c.Addr, c.DSCP)
	return Choice{Device: dev, Kind: UDP, Reason: reason}, err
}
