package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/call"
)

// DefaultMaxReplySize is the default of Client.MaxReplySize.
const DefaultMaxReplySize = 1 << 30

// A call that is sure not to have run is repeated so often, if its connection had ended or the server
// was not serving. The pauses add up to half a second, which covers a server that is about to start.
const maxRepeats = 9

var repeatBackoff = backoff.Policy{First: time.Millisecond, Max: time.Second}

// untimed stands for the start of a call that nobody wants counted.
const untimed time.Duration = -1

// A Client makes calls to one server. It is safe for concurrent use, and needs no closing.
type Client struct {
	// MaxReplySize is the size of the largest reply that it takes, or zero for the default. Set it before the first call.
	MaxReplySize int

	driver *progress.Driver
	dialer dialer
	made   *observe.Methods // The driver's lock guards it.
}

// NewClient returns a client for the server at addr ("host:port"). It dials on first use, and again after a loss.
// Any number of clients and one server can share an endpoint.
func NewClient(ep *xnic.Endpoint, addr string) *Client {
	driver := hooks.Driver(ep)
	return &Client{driver: driver, dialer: dialer{endpoint: ep, driver: driver, addr: addr}, made: &hooks.Observed(ep).Made}
}

// Call calls a method, appends its answer to reply, and returns the result. reply may be nil. On an error,
// which is an [*Error], it returns reply as it was.
//
// Call returns when ctx ends, and then no longer uses request or reply. The handler's context ends too.
// If there is no connection, Call waits for the next attempt to make one. Attempts follow
// each other after 50 ms, doubling up to a second.
func (c *Client) Call(ctx context.Context, method string, request, reply []byte) ([]byte, error) {
	began := untimed
	if observe.Counting() {
		began = c.driver.Now()
	}
	reply, err := c.call(ctx, method, request, reply, began)
	if err != nil && began != untimed {
		c.driver.Lock()
		c.made.Add(method, failureOutcome(err), c.driver.Now()-began)
		c.driver.Unlock()
	}
	return reply, err
}

func (c *Client) call(ctx context.Context, method string, request, reply []byte, began time.Duration) ([]byte, error) {
	if len(method) > call.MaxName {
		return reply, c.failure(method, false, fmt.Errorf("%w: a method's name has at most %d bytes", xnic.ErrInvalid, call.MaxName))
	}
	arguments := call.Arguments{Method: method, Request: request, Reply: reply, MaxReply: cmp.Or(c.MaxReplySize, DefaultMaxReplySize)}
	var result call.Result
	for repeats := 0; ; repeats++ {
		if err := c.try(ctx, &arguments, &result, began); err != nil {
			return reply, c.failure(method, false, err)
		}
		if result.Outcome == call.OK {
			return result.Reply, nil
		}
		repeat := result.Outcome == call.Unavailable || result.Outcome == call.NotSent && !errors.Is(result.Cause, xnic.ErrClosed)
		if !repeat || repeats == maxRepeats || !pause(ctx, repeatBackoff.After(repeats)) {
			return reply, c.failure(method, result.Outcome.MayHaveRun(), explain(ctx, &arguments, &result))
		}
	}
}

// try makes the call once, unless it returns why it could not begin. It counts a success, since it has the lock anyway.
func (c *Client) try(ctx context.Context, arguments *call.Arguments, result *call.Result, began time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline, hasDeadline := ctx.Deadline()
	d := c.driver
	d.Lock()
	defer d.Unlock()
	session, err := c.dialer.session(ctx)
	if err != nil {
		return err
	}
	if hasDeadline {
		arguments.Timeout = time.Until(deadline)
		if arguments.Timeout <= 0 {
			return context.DeadlineExceeded
		}
	}
	arguments.More = d.OthersFollow()
	started := session.Start(arguments)
	w := d.NewWaiter(ctx, progress.Never)
	started.Waiter = w
	d.Block(w)
	started.Waiter = nil
	if started.Done() {
		started.End(nil, result)
	} else {
		started.End(cmp.Or(ctx.Err(), xnic.ErrClosed), result)
		d.Push()
	}
	if result.Outcome == call.OK && began != untimed {
		c.made.Add(arguments.Method, observe.OK, d.Now()-began)
	}
	if result.Outcome == call.Unavailable {
		c.dialer.onUnavailable(session)
	}
	return nil
}

// pause reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

func (c *Client) failure(method string, mayHaveRun bool, err error) error {
	return &Error{Method: method, Addr: c.dialer.addr, MayHaveRun: mayHaveRun, Err: err}
}

// ended is ctx.Err, but does not wait for the context's timer. The server's may have been quicker.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return cmp.Or(ctx.Err(), context.DeadlineExceeded)
	}
	return ctx.Err()
}

// explain returns the cause of a result that is not OK. If ctx has ended, the cause matches its error too.
func explain(ctx context.Context, arguments *call.Arguments, result *call.Result) error {
	cause := causeOf(arguments, result)
	if err := ended(ctx); err != nil && !errors.Is(cause, err) {
		return fmt.Errorf("%w: %w", err, cause)
	}
	return cause
}

func causeOf(arguments *call.Arguments, result *call.Result) error {
	text := string(result.Reply[len(arguments.Reply):])
	switch result.Outcome {
	case call.Failed:
		return &HandlerError{Message: text}
	case call.Panicked:
		return &PanicError{Value: text}
	case call.UnknownMethod:
		return ErrUnknownMethod
	case call.RequestTooLarge:
		return fmt.Errorf("%w: the request has %d bytes, and the server takes %s; send less, or raise its MaxRequestSize and MaxMessageSize",
			ErrTooLarge, len(arguments.Request), text)
	case call.ReplyTooLarge:
		return fmt.Errorf("%w: the reply has %d bytes, and MaxReplySize is %d", ErrTooLarge, result.Size, arguments.MaxReply)
	case call.Overloaded:
		return ErrOverloaded
	case call.Unavailable:
		return errNoServer
	case call.Expired:
		return context.DeadlineExceeded
	}
	return unavailable(result.Cause)
}

// unavailable adds ErrUnavailable to the errors that are the server's or the network's.
func unavailable(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, xnic.ErrClosed) || errors.Is(err, xnic.ErrInvalid) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
