package proto

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
)

var errInUse = errors.New("another peer number has come to stand for that address; connect again")

// A multiDial tries the addresses of one peer in turn, until one answers. An address that fails
// is dropped, and one that is silent gets another turn after the others. Only one is dialed
// at a time, so that the servers behind a name see one connection.
type multiDial struct {
	remote   *remote
	addrs    []netip.AddrPort // the first is being tried
	failures error            // of the addresses that were dropped
}

func (d *multiDial) tick(timeout time.Duration) {
	r := d.remote
	delay := backoff.Policy{First: attemptDelay, Max: timeout / time.Duration(len(d.addrs))}
	switch {
	case r.timed.total >= timeout:
		r.bind(r).Close(false)
		d.addFailure(fmt.Errorf("no answer from %v for %v: check the name, and that no firewall drops UDP", d.addrs, timeout))
		r.giveUp(d.failures)
	case len(d.addrs) > 1 && r.timed.waited >= delay.After(r.timed.silences/len(d.addrs)):
		r.bind(r).Close(false)
		d.addrs = append(d.addrs[1:], d.addrs[0])
		r.timed.silences++
		d.dialFirst()
	}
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
	r.setAddr(d.addrs[0])
	r.Open()
}

func (d *multiDial) addFailure(cause error) {
	if d.failures != nil {
		cause = fmt.Errorf("%w; %w", d.failures, cause)
	}
	d.failures = cause
}
