package proto

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/link"
)

const (
	// attemptDelay is how long an address may stay silent before the next is tried (RFC 8305,
	// section 5). It doubles with each round, in case all the addresses are just slow.
	attemptDelay = 250 * time.Millisecond
	// attemptTick is the resolution of that delay.
	attemptTick = 50 * time.Millisecond
)

var errInUse = errors.New("another peer number has come to stand for that address; connect again")

// A multiDial tries the addresses of one peer in turn, until one answers. An address that fails
// is dropped, and one that is silent gets another turn after the others. Only one is dialed
// at a time, so that the servers behind a name see one connection.
type multiDial struct {
	remote   *remote
	addrs    []netip.AddrPort // the first is being tried
	failures error            // of the addresses that were dropped

	attempts      int
	waited, total time.Duration // in this attempt, and in all
	node          list.Node[multiDial]
}

// A multiDialTimer ticks the multiDials that have started.
type multiDialTimer struct {
	running list.List[multiDial]
	timeout time.Duration // for all the attempts of one
	tickAt  time.Duration
}

func (t *multiDialTimer) start(d *multiDial) {
	if !d.node.Linked() {
		t.running.PushBack(&d.node, d)
	}
}

func (t *multiDialTimer) deadline() time.Duration {
	if t.running.Len() == 0 {
		return link.Never
	}
	return t.tickAt
}

func (t *multiDialTimer) tick(now time.Duration) {
	t.tickAt = now + attemptTick
	for turns := t.running.Len(); turns > 0 && t.running.Len() > 0; turns-- {
		d := t.running.Front()
		t.running.PushBack(&d.node, d)
		d.tick(t.timeout)
	}
}

func (d *multiDial) tick(timeout time.Duration) {
	r := d.remote
	delay := backoff.Policy{First: attemptDelay, Max: timeout / time.Duration(len(d.addrs))}
	switch {
	case r.peer.IsOpen():
		r.endMultiDial()
	case d.total >= timeout:
		r.bind(r).Close(false)
		d.addFailure(fmt.Errorf("no answer from %v for %v: check the name, and that no firewall drops UDP", d.addrs, timeout))
		r.giveUp(d.failures)
	case len(d.addrs) > 1 && d.waited >= delay.After(d.attempts/len(d.addrs)):
		r.bind(r).Close(false)
		d.addrs = append(d.addrs[1:], d.addrs[0])
		d.attempts++
		d.dialFirst()
	}
	d.waited += attemptTick
	d.total += attemptTick
}

// dropCurrent gives up on the address that is being tried, and goes on to the next.
func (d *multiDial) dropCurrent(cause error) {
	d.addFailure(fmt.Errorf("at %v: %w", d.addrs[0], cause))
	d.addrs = d.addrs[1:]
	if len(d.addrs) == 0 {
		d.remote.giveUp(d.failures)
	} else {
		d.dialFirst()
	}
}

func (d *multiDial) dialFirst() {
	r := d.remote
	// A trunk carries one stream between two ports, so a second dial would replace the other peer's.
	if r.stack.peers.byAddr.Find(d.addrs[0], func(other *remote) bool { return other != r }) != nil {
		d.dropCurrent(errInUse)
		return
	}
	d.waited = 0
	r.setAddr(d.addrs[0])
	r.Open()
}

func (d *multiDial) addFailure(cause error) {
	if d.failures != nil {
		cause = fmt.Errorf("%w; %w", d.failures, cause)
	}
	d.failures = cause
}
