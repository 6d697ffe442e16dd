//go:build !linux

package reuseport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/packet"
)

func listen(netip.AddrPort, packet.DSCP) (*net.UDPConn, error) {
	return nil, fmt.Errorf("%w: only Linux spreads datagrams over the sockets of a port", errors.ErrUnsupported)
}
