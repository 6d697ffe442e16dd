package proto

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/link"
)

const (
	// firstAttempt is how long an address may stay silent before the next is tried (RFC 8305,
	// section 5). It doubles with each round, in case they are all just slow.
	firstAttempt = 250 * time.Millisecond
	// attemptTick is the resolution of that time.
	attemptTick = 50 * time.Millisecond
)

var errInUse = errors.New("another peer number has come to stand for that address; connect again")

// A fallback tries the addresses of one peer in turn, until one answers. An address that fails
// is dropped, and one that is silent gets another turn after the others. Only one is dialed
// at a time, so that the servers behind a name see one connection.
type fallback struct {
	contact  *contact
	addrs    []netip.AddrPort // the first is being tried
	failures error            // of those that were dropped

	attempts      int
	waited, total time.Duration // in this attempt, and in all
	node          list.Node[fallback]
}

// fallbacks times the fallbacks that are dialing.
type fallbacks struct {
	dialing list.List[fallback]
	timeout time.Duration // for all the attempts of one
	tickAt  time.Duration
}

func (t *fallbacks) watch(f *fallback) {
	if !f.node.Linked() {
		t.dialing.PushBack(&f.node, f)
	}
}

func (t *fallbacks) deadline() time.Duration {
	if t.dialing.Len() == 0 {
		return link.Never
	}
	return t.tickAt
}

func (t *fallbacks) tick(now time.Duration) {
	if now < t.tickAt {
		return
	}
	t.tickAt = now + attemptTick
	for turns := t.dialing.Len(); turns > 0 && t.dialing.Len() > 0; turns-- {
		f := t.dialing.Front()
		t.dialing.PushBack(&f.node, f)
		f.tick(t.timeout)
	}
}

func (c *contact) endFallback() {
	if c.fallback != nil {
		c.fallback.node.Unlink()
		c.fallback = nil
	}
}

func (f *fallback) tick(timeout time.Duration) {
	c := f.contact
	limit := firstAttempt << (f.attempts / len(f.addrs))
	switch {
	case c.peer.IsOpen():
		c.endFallback()
		return
	case f.total >= timeout:
		c.bind(c).Close(false)
		f.giveUp(fmt.Errorf("no answer from %v for %v: check the name, and that no firewall drops UDP", f.addrs, timeout))
		return
	case len(f.addrs) > 1 && f.waited >= min(limit, timeout/time.Duration(len(f.addrs))):
		c.bind(c).Close(false)
		f.addrs = append(f.addrs[1:], f.addrs[0])
		f.attempts++
		f.dialFirst()
	}
	f.waited += attemptTick
	f.total += attemptTick
}

// dropCurrent gives up on the address that is being tried, and goes on to the next.
func (f *fallback) dropCurrent(cause error) {
	cause = fmt.Errorf("at %v: %w", f.addrs[0], cause)
	f.addrs = f.addrs[1:]
	if len(f.addrs) == 0 {
		f.giveUp(cause)
		return
	}
	f.note(cause)
	f.dialFirst()
}

func (f *fallback) dialFirst() {
	c := f.contact
	// A trunk has room for one channel between two ports, which a second dial would replace.
	if c.stack.contacts.Find(f.addrs[0], func(other *contact) bool { return other != c }) != nil {
		f.dropCurrent(errInUse)
		return
	}
	f.waited = 0
	c.redials = 0
	c.moveTo(f.addrs[0])
	c.Open()
}

func (f *fallback) note(cause error) {
	if f.failures == nil {
		f.failures = cause
	} else {
		f.failures = fmt.Errorf("%w; %w", f.failures, cause)
	}
}

func (f *fallback) giveUp(cause error) {
	f.note(cause)
	f.contact.giveUp(f.failures)
}

// PeerAmong is Peer for a peer that has several addresses. It returns one that is known at
// any of them, or else a new one whose first connection tries them in order.
func (s *Stack) PeerAmong(addrs []netip.AddrPort) (number int, added bool) {
	if len(addrs) == 1 {
		return s.Peer(addrs[0])
	}
	if slices.Contains(addrs, s.addr) {
		return s.Self(), false
	}
	for _, addr := range addrs {
		if c := s.contacts.First(addr); c != nil {
			return c.peer.Number(), false
		}
	}
	c := s.newContact(addrs[0])
	c.fallback = &fallback{contact: c, addrs: slices.Clone(addrs)}
	return c.peer.Number(), true
}
