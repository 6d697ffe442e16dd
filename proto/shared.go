package proto

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/proto/link"
)

// maxReferrals bounds how often a dial goes back to a shared address, because the endpoint
// that it was referred to had just stopped accepting, or ended.
const maxReferrals = 16

// errKnown ends a dial that has led to a known peer. The address now stands for that peer.
var errKnown = errors.New("it leads to a peer that has another number; connect again")

// onSharedDial goes on with a dial that has been referred to one of the endpoints on a shared
// address, or has failed at that endpoint. It reports false if the cause is neither's concern.
func (r *remote) onSharedDial(cause error) (handled bool) {
	member, referred := errors.AsType[link.Member](cause)
	atMember := r.atMember()
	switch {
	case referred && !atMember:
		r.followReferral(netip.AddrPortFrom(r.addr.Addr(), member.Port))
	case atMember && (errors.Is(cause, link.ErrRefused) || link.HasEnded(cause)) && r.referrals < maxReferrals:
		r.moveTo(r.shared)
		r.Open()
	default:
		return false
	}
	return true
}

func (r *remote) atMember() bool { return r.shared.IsValid() && r.shared != r.addr }

// tickReferred sends a dial back to its shared address if the endpoint that it was referred to is silent. That
// one may just have closed, and the ICMP error that would say so is rate-limited, filtered or not seen by the device.
func (r *remote) tickReferred(timeout time.Duration) {
	delay := backoff.Policy{First: attemptDelay, Max: timeout}
	switch {
	case r.timed.total >= timeout:
		r.bind(r).Close(false)
		r.giveUp(r.explainShared(fmt.Errorf("no answer for %v: check that no firewall drops UDP to or from it", timeout)))
	case r.atMember() && r.timed.waited >= delay.After(r.timed.silences):
		r.bind(r).Close(false)
		r.timed.silences++
		r.moveTo(r.shared)
		r.Open()
	}
}

func (r *remote) followReferral(member netip.AddrPort) {
	t := &r.stack.peers
	r.endMultiDial()
	shared := r.addr
	if known := t.find(member); known != nil && known != r {
		t.share(shared, known)
		r.giveUp(errKnown)
		return
	}
	r.referrals++
	t.share(shared, r)
	r.moveTo(member)
	r.Open()
}

// explainShared names the port of an endpoint that has not answered, although its shared address has.
func (r *remote) explainShared(cause error) error {
	if !r.atMember() {
		return cause
	}
	return fmt.Errorf("that address is shared, and has referred us to port %d, which must be reachable too: %w", r.addr.Port(), cause)
}

// Share says that the endpoint is one of those on a shared address, which then stands for itself too.
func (s *Stack) Share(addr netip.AddrPort) { s.shared = addr }

// StopAccepting refuses new peers. Present ones stay, and the endpoint may still dial.
func (s *Stack) StopAccepting() {
	s.refusing = true
	s.Link.Shut()
}

// Redirect is for a peer that has turned us away. It reports whether the next dial may lead to another endpoint. That is
// so if the peer has gone since, or was reached through a shared address, which then stands for it no more.
func (s *Stack) Redirect(peer int) bool {
	r := s.remoteOf(peer)
	if r == nil {
		return !s.IsSelf(peer)
	}
	if !r.shared.IsValid() {
		return false
	}
	s.peers.unshare(r)
	return true
}

// remoteOf returns nil for a peer that has gone, and for the endpoint itself.
func (s *Stack) remoteOf(peer int) *remote {
	r, _ := s.Messages.RouterOf(peer).(*remote)
	return r
}
