package link

import (
	"cmp"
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
	errPortClosed = errors.New("its port is closed: the process has ended without closing its endpoint, or a firewall rejects all that we send")
	errReset      = errors.New("it no longer knows this connection: it has restarted, or given up on us; connect again")
	errReplaced   = errors.New("a new connection has come from its address: it has restarted")
	errBacklog    = errors.New("it keeps asking for answers without acknowledging them")
)

// HasEnded reports whether a cause says that the peer was there, and is no more.
func HasEnded(cause error) bool { return errors.Is(cause, errPortClosed) || errors.Is(cause, errReset) }

// A Referral is the cause with which a dial fails whose address is that of an endpoint
// behind a node manager. A trunk to Port, on the same host, reaches the endpoint.
type Referral struct{ Port uint16 }

func (r Referral) Error() string {
	return fmt.Sprintf("it is behind the node manager on port %d", r.Port)
}

// A Member is the cause with which a dial fails whose address several endpoints share. One of them has Port, on the same host.
type Member struct{ Port uint16 }

func (m Member) Error() string {
	return fmt.Sprintf("it is shared, and has referred us to port %d", m.Port)
}

// icmpCauses holds the cause for a datagram that could not be delivered.
var icmpCauses = map[device.ICMPError]error{
	device.PortClosed:  fmt.Errorf("%w: %w; a firewall that rejects UDP gives the same answer", ErrRefused, channel.ErrNobody),
	device.Unreachable: errors.New("host unreachable: check the address, the route to it, that the host is up, and that no firewall rejects UDP"),
	device.NoRoute:     errors.New("network unreachable: this host has no route to it; check the address, and what \"ip route get\" says of it"),
	device.NoSource:    errors.New("this endpoint's own address is on no interface any more: open it again on one that is, or on a wildcard"),
	device.Filtered:    errors.New("this host's own firewall stops what we send to it: allow outgoing UDP from the endpoint's port"),
}

var refusalTexts = map[wire.Refusal]string{
	wire.RefusedVersion:    fmt.Sprintf("the peer does not speak wire version %d; run the same release on both ends", wire.Version),
	wire.RefusedProtection: "one end is sealed and the other trusted; set the same Protection on both",
	wire.RefusedFull:       "the peer has reached its MaxPeers; try again later, or raise it",
	wire.RefusedClosing:    "the peer is closing, or has stopped accepting",
	wire.RefusedStranger:   "the peer is a rank of a job, and has given up on us or knows us by another address; set XNIC_IFACE to a network without NAT",
	wire.RefusedManager:    "that port is a node manager's own; connect to the address of an endpoint",
	wire.RefusedSelf:       "that address leads back to this endpoint; send to Self instead",
}

func refusalError(reason wire.Refusal) error {
	if reason == wire.RefusedKey {
		return fmt.Errorf("%w: the peer holds another; give both ends the same key", ErrWrongKey)
	}
	unknown := fmt.Sprintf("for reason %d, which this release does not know", reason)
	return fmt.Errorf("%w: %s", ErrRefused, cmp.Or(refusalTexts[reason], unknown))
}
