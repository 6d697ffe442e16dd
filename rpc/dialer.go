package rpc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/call"
)

var dialBackoff = backoff.Policy{First: 50 * time.Millisecond, Max: time.Second}

// A dialer keeps a client's connection. However many calls wait for one, it makes one attempt at a time.
type dialer struct {
	endpoint *xnic.Endpoint
	driver   *progress.Driver
	addr     string

	// The driver's lock guards the rest.
	current *call.Session
	attempt *attempt // nil unless one is under way
	pause   backoff.Delay
	nextAt  time.Time
	lastErr error // of the last attempt
}

type attempt struct {
	done chan struct{}
	err  error
}

// session returns a session that has not ended. The driver's lock is held, and is released meanwhile.
func (d *dialer) session(ctx context.Context) (*call.Session, error) {
	for d.current == nil || d.current.Err() != nil || d.current.Peer().Superseded() {
		if err := d.await(ctx); err != nil {
			return nil, err
		}
	}
	return d.current, nil
}

// onUnavailable leaves an endpoint that serves no calls, if others share its address. Calls that it has taken go on.
func (d *dialer) onUnavailable(session *call.Session) {
	if d.current == session && d.driver.Stack().Redirect(session.Peer().Number()) {
		d.current = nil
	}
}

func (d *dialer) await(ctx context.Context) error {
	if err := d.driver.Stack().Messages.Err(); err != nil {
		return err
	}
	if d.attempt == nil {
		d.attempt = &attempt{done: make(chan struct{})}
		go d.dial(d.attempt, d.nextAt)
	}
	a, lastErr := d.attempt, d.lastErr
	d.driver.Unlock()
	defer d.driver.Lock()
	select {
	case <-a.done:
		return a.err
	case <-ctx.Done():
	}
	if lastErr != nil {
		return fmt.Errorf("%w; before that, %w", ctx.Err(), lastErr)
	}
	return fmt.Errorf("%w: %w: it has not answered yet", ctx.Err(), ErrUnavailable)
}

// dial has no context, since it serves later calls too. The endpoint's time-out bounds it.
func (d *dialer) dial(a *attempt, at time.Time) {
	defer close(a.done)
	time.Sleep(time.Until(at))
	session, err := d.connect()
	// A server that closes as soon as it has answered may have a successor.
	for dials := 1; dials < proto.MaxDials && errors.Is(err, xnic.ErrPeerClosed); dials++ {
		session, err = d.connect()
	}
	d.driver.Lock()
	defer d.driver.Unlock()
	d.current = session
	d.attempt = nil
	d.lastErr = nil
	if err == nil {
		d.pause = 0
		return
	}
	a.err = unavailable(err)
	d.lastErr = a.err
	d.nextAt = time.Now().Add(d.pause.Next(dialBackoff))
}

func (d *dialer) connect() (*call.Session, error) {
	peer, err := d.endpoint.Connect(context.Background(), d.addr)
	if err != nil {
		return nil, err
	}
	d.driver.Lock()
	defer d.driver.Unlock()
	return d.driver.Stack().Calls.Session(peer)
}
