package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/msg"
)

// maxSpareContexts is how many contexts a caller keeps for its later calls.
const maxSpareContexts = 256

type callerKey struct{}

// CallerAddr returns the address ("host:port") of the endpoint that has made a call, given the
// handler's context or one derived from it. For any other context it returns "".
func CallerAddr(ctx context.Context) string {
	if c, ok := ctx.Value(callerKey{}).(*caller); ok {
		return c.addr
	}
	return ""
}

// CallerKeyID returns the id of the key with which the caller has connected, given the handler's
// context or one derived from it. For any other context it returns the zero id.
func CallerKeyID(ctx context.Context) xnic.KeyID {
	if c, ok := ctx.Value(callerKey{}).(*caller); ok {
		return c.key
	}
	return xnic.KeyID{}
}

// A caller is a client at one address, with one key. A context is recycled only for the same
// caller, so one that outlives its call never shows another's address or key. Only spare changes,
// under the driver's lock.
type caller struct {
	addr   string
	key    xnic.KeyID
	driver *progress.Driver
	spare  []*callContext
}

func (d *dispatcher) callerOf(peer *msg.Peer) *caller {
	c := d.callers[peer.Number()]
	if c == nil || c.addr != peer.Addr() || c.key != xnic.KeyID(peer.Key) {
		c = &caller{addr: peer.Addr(), key: xnic.KeyID(peer.Key), driver: d.driver}
		d.callers[peer.Number()] = c
	}
	return c
}

func (c *caller) newContext(deadline time.Duration) *callContext {
	var ctx *callContext
	if last := len(c.spare) - 1; last >= 0 {
		ctx = c.spare[last]
		c.spare = c.spare[:last]
	}
	if ctx == nil || ctx.watched.Load() != nil { // The latter is for one that was used after its call.
		ctx = &callContext{caller: c}
	}
	ctx.deadline.Store(int64(deadline))
	return ctx
}

// A callContext is a handler's context. It needs no timer and no channel until somebody asks for Done.
// It then makes one of package context's, defers to that, and is not recycled.
type callContext struct {
	caller   *caller
	deadline atomic.Int64 // on the driver's clock
	canceled atomic.Bool

	mu      sync.Mutex // is held to make watched, and to cancel it
	watched atomic.Pointer[watchedContext]
}

type watchedContext struct {
	context.Context
	cancel context.CancelFunc
}

func (c *callContext) Deadline() (time.Time, bool) {
	deadline := time.Duration(c.deadline.Load())
	if deadline == call.NoDeadline {
		return time.Time{}, false
	}
	return c.caller.driver.Time(deadline), true
}

func (c *callContext) expired() bool {
	deadline := time.Duration(c.deadline.Load())
	return deadline != call.NoDeadline && c.caller.driver.Now() >= deadline
}

// Err leaves an ended context to watch, so that it and Done always agree.
func (c *callContext) Err() error {
	if c.watched.Load() == nil && !c.canceled.Load() && !c.expired() {
		return nil
	}
	return c.watch().Err()
}

func (c *callContext) Done() <-chan struct{} { return c.watch().Done() }

func (c *callContext) Value(key any) any {
	if key == (callerKey{}) {
		return c.caller
	}
	if w := c.watched.Load(); w != nil {
		return w.Value(key) // Derived contexts find it this way, and then need no goroutine.
	}
	return nil
}

func (c *callContext) watch() *watchedContext {
	if w := c.watched.Load(); w != nil {
		return w
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watched.Load(); w != nil {
		return w
	}
	w := new(watchedContext)
	if deadline, ok := c.Deadline(); ok {
		w.Context, w.cancel = context.WithDeadline(context.Background(), deadline)
	} else {
		w.Context, w.cancel = context.WithCancel(context.Background())
	}
	if c.canceled.Load() {
		w.cancel()
	}
	c.watched.Store(w)
	return w
}

// Cancel implements call.Canceler.
func (c *callContext) Cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.canceled.Store(true)
	if w := c.watched.Load(); w != nil {
		w.cancel()
	}
}

// end follows the handler's return.
func (c *callContext) end() {
	if c.watched.Load() != nil || c.canceled.Load() || len(c.caller.spare) == maxSpareContexts {
		c.Cancel()
		return
	}
	c.caller.spare = append(c.caller.spare, c)
}
