package link

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Causes that Handler.Down is given, for errors.Is.
var (
	ErrRefused  = errors.New("connection refused")
	ErrWrongKey = errors.New("wrong key")
)

var (
	errNoListener  = fmt.Errorf("%w: %w", ErrRefused, channel.ErrNobody)
	errUnreachable = errors.New("host unreachable: check the address, the route to it, and that the host is up")
	errPortClosed  = errors.New("its port is closed: the process has ended without closing its endpoint, or a firewall rejects all that we send")
	errNoRoute     = errors.New("network unreachable: this host has no route to it; check the address, and what \"ip route get\" says of it")
	errNoSource    = errors.New("this endpoint's own address is on no interface any more: open it again on one that is, or on a wildcard")
	errFiltered    = errors.New("this host's own firewall stops what we send to it: allow outgoing UDP from the endpoint's port")
	errReset       = errors.New("it no longer knows this connection: it has restarted, or given up on us; connect again")
	errReplaced    = errors.New("a new connection has come from its address: it has restarted")
	errBacklog     = errors.New("it keeps asking for answers without acknowledging them")
)

// A Referral is the cause with which a dial fails whose address is that of an endpoint
// behind a node manager. A trunk to Port, on the same host, reaches the endpoint.
type Referral struct{ Port uint16 }

func (r Referral) Error() string {
	return fmt.Sprintf("it is behind the node manager on port %d", r.Port)
}

// icmpCause returns the cause for a datagram that could not be delivered.
func icmpCause(why device.ICMPError) error {
	switch why {
	case device.PortClosed:
		return errNoListener
	case device.NoRoute:
		return errNoRoute
	case device.NoSource:
		return errNoSource
	case device.Filtered:
		return errFiltered
	default:
		return errUnreachable
	}
}

func refusalError(reason wire.Refusal) error {
	switch reason {
	case wire.RefusedKey:
		return fmt.Errorf("%w: the peer holds another; give both ends the same key", ErrWrongKey)
	case wire.RefusedVersion:
		return fmt.Errorf("%w: the peer does not speak wire version %d; run the same release on both ends", ErrRefused, wire.Version)
	case wire.RefusedProtection:
		return fmt.Errorf("%w: one end is sealed and the other trusted; set the same Protection on both", ErrRefused)
	case wire.RefusedFull:
		return fmt.Errorf("%w: the peer has reached its MaxPeers; try again later, or raise it", ErrRefused)
	case wire.RefusedClosing:
		return fmt.Errorf("%w: the peer is closing", ErrRefused)
	case wire.RefusedStranger:
		return fmt.Errorf("%w: the peer is a rank of a job, and has given up on us or knows us by another address; "+
			"set XNIC_IFACE to a network without NAT", ErrRefused)
	case wire.RefusedManager:
		return fmt.Errorf("%w: that port is a node manager's own; connect to the address of an endpoint", ErrRefused)
	case wire.RefusedSelf:
		return fmt.Errorf("%w: that address leads back to this endpoint; send to Self instead", ErrRefused)
	}
	return fmt.Errorf("%w: for reason %d, which this release does not know", ErrRefused, reason)
}
