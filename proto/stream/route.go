package stream

import (
	"errors"
	"net/netip"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// These failures of a dial do not show that the endpoint is unreachable.
var (
	// ErrDeclined says that the endpoint has not accepted a channel in shared memory.
	ErrDeclined = errors.New("the peer declined")
	// ErrTrunkLost says that our trunk to the endpoint's manager has failed.
	ErrTrunkLost = errors.New("its node manager is lost")

	errBroken = errors.New("the node manager's connection to it has ended")
)

// maxRedials bounds how often a dial starts again because a trunk turned out to be dead.
const maxRedials = 2

// A Via says on what kind of connection an endpoint is being dialed.
type Via uint8

// The kinds of connection.
const (
	ViaOwnAddr   Via = iota // one to the endpoint's own address
	ViaManager              // a trunk to the endpoint's manager
	ViaOpenTrunk            // the same, but it was open before the dial, and so may have died unnoticed
	ViaGuess                // a trunk to a manager on the endpoint's host, which may not serve the endpoint
)

// A Route decides where to dial an endpoint next, for endpoints and node managers alike.
// It is told how each attempt is made and why it fails. The zero Route is ready for the first.
type Route struct {
	via        Via
	wrongGuess bool
	redials    int
}

// Use records the connection of the current attempt.
func (r *Route) Use(via Via) { r.via = via }

// MayGuess reports whether ViaGuess is worth trying. A right guess spares a handshake.
func (r *Route) MayGuess() bool { return !r.wrongGuess }

// Next returns what to dial after an attempt to reach addr has failed: addr again, or the
// manager to which addr has referred. It reports false if nothing is left to try.
func (r *Route) Next(addr netip.AddrPort, cause error) (netip.AddrPort, bool) {
	via := r.via
	r.via = ViaOwnAddr
	referral, referred := errors.AsType[link.Referral](cause)
	deadTrunk := errors.Is(cause, errBroken) || via == ViaOpenTrunk && errors.Is(cause, ErrTrunkLost)
	switch {
	case referred:
		// Only the endpoint's own address may refer, so that referrals cannot form a loop.
		manager := netip.AddrPortFrom(addr.Addr(), referral.Port)
		return manager, via == ViaOwnAddr && manager != addr
	case via == ViaGuess && errors.Is(cause, channel.ErrNobody):
		r.wrongGuess = true
		return addr, true
	case deadTrunk && r.redials < maxRedials:
		r.redials++
		return addr, true
	}
	return addr, errors.Is(cause, ErrDeclined)
}
