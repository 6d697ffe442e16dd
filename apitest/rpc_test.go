package apitest

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
)

// A callTest is a server and a client. Its method "hold" blocks until release, or until its context ends.
type callTest struct {
	*T
	*rpc.Client
	server      *rpc.Server
	near, far   *end
	ctx         context.Context
	served      chan error
	held, ended chan error
	release     func()
	runs        atomic.Int64
}

func echoHandler(_ context.Context, request, reply []byte) ([]byte, error) {
	return append(reply, request...), nil
}

func newCallTest(t *T, server *rpc.Server) *callTest {
	t.Helper()
	c := &callTest{
		T: t, server: server, near: open(t, xnic.Config{}), far: open(t, xnic.Config{}),
		served: make(chan error, 1), held: make(chan error, 10_000), ended: make(chan error, 10_000),
	}
	c.ctx = c.near.ctx
	c.Client = rpc.NewClient(c.near.Endpoint, c.far.Addr())
	released := make(chan struct{})
	c.release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(c.release)
	server.Handle("echo", echoHandler)
	server.Handle("hold", func(ctx context.Context, request, _ []byte) ([]byte, error) {
		c.runs.Add(1)
		c.held <- nil
		select {
		case <-released:
			return request, nil
		case <-ctx.Done():
			c.ended <- ctx.Err()
			return nil, ctx.Err()
		}
	})
	go func() { c.served <- server.Serve(c.far.Endpoint) }()
	return c
}

func eachCallTest(t *testing.T, test func(*callTest)) {
	eachTransport(t, func(t *T) { test(newCallTest(t, rpc.NewServer())) })
}

func (c *callTest) next(events chan error) error {
	c.Helper()
	select {
	case err := <-events:
		return err
	case <-c.ctx.Done():
		c.Fatal("nothing has happened")
		return nil
	}
}

// start makes a call in the background, and returns once its handler has begun.
func (c *callTest) start(ctx context.Context, client *rpc.Client, request []byte) (result chan error) {
	c.Helper()
	result = make(chan error, 1)
	go func() { result <- errorOf(client.Call(ctx, "hold", request, nil)) }()
	_ = c.next(c.held)
	return result
}

func (c *callTest) wantEcho(client *rpc.Client, size int) {
	c.Helper()
	request := pattern(size)
	reply, err := client.Call(c.ctx, "echo", request, []byte("before"))
	if err != nil || !bytes.Equal(reply, append([]byte("before"), request...)) {
		c.Errorf("%d bytes came back as %d, with %v", size, len(reply), err)
	}
}

func (c *callTest) wantFailure(err error, mayHaveRun bool, targets ...error) {
	c.Helper()
	var failure *rpc.Error
	if !errors.As(err, &failure) || failure.MayHaveRun != mayHaveRun || errors.Is(err, rpc.ErrNotRun) == mayHaveRun {
		c.Fatalf("got %v, want an *rpc.Error whose MayHaveRun is %v", err, mayHaveRun)
	}
	wantError(c, err, targets...)
}

// wantNoCallsHeld waits until both ends have forgotten all calls.
func (c *callTest) wantNoCallsHeld() {
	c.Helper()
	for {
		near, far := c.near.Stats(), c.far.Stats()
		if near.Calls.Calling+far.Calls.Serving+near.Messages.Requests+far.Messages.Requests == 0 {
			return
		}
		if c.ctx.Err() != nil {
			c.Fatalf("%+v and %+v are left", near, far)
		}
		time.Sleep(time.Millisecond)
	}
}

func TestCallsOfAnySizeFromManyGoroutines(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		for _, size := range []int{0, 1, 1400, 24 << 10, 24<<10 + 1, 20 << 20} {
			c.wantEcho(c.Client, size)
		}
		var wg sync.WaitGroup
		for seed := range uint64(32) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range c.repeats(50) {
					c.wantEcho(c.Client, random.IntN(1<<random.IntN(19)))
				}
			})
		}
		wg.Wait()
		c.wantNoCallsHeld()
		if near, far := c.near.Stats(), c.far.Stats(); near.Calls.Made < far.Calls.Served || far.Messages.Attachments == 0 {
			c.Errorf("got %+v and %+v", near, far)
		}
	})
}

func TestOneBufferMayHoldTheRequestAndTheReply(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		buf := pattern(large)
		reply, err := c.Call(c.ctx, "echo", buf, buf[:0])
		if err != nil || !bytes.Equal(reply, pattern(large)) || &reply[0] != &buf[0] {
			c.Errorf("got %d bytes and %v", len(reply), err)
		}
	})
}

func TestFailuresOfHandlersAreTyped(t *testing.T) {
	eachTransport(t, func(t *T) {
		c := newCallTest(t, &rpc.Server{MaxRequestSize: large})
		c.MaxReplySize = large - 1
		c.server.Handle("fail", func(context.Context, []byte, []byte) ([]byte, error) { return []byte("x"), errors.New("no luck") })
		c.server.Handle("panic", func(context.Context, []byte, []byte) ([]byte, error) { panic("boom") })
		c.server.Handle("exit", func(context.Context, []byte, []byte) ([]byte, error) { runtime.Goexit(); return nil, nil })

		reply, err := c.Call(c.ctx, "fail", nil, []byte("kept"))
		c.wantFailure(err, true)
		if failed, ok := errors.AsType[*rpc.HandlerError](err); !ok || failed.Message != "no luck" || string(reply) != "kept" {
			c.Errorf("got %q and %v", reply, err)
		}
		for method, value := range map[string]string{"panic": "boom", "exit": "Goexit"} {
			panicked, ok := errors.AsType[*rpc.PanicError](errorOf(c.Call(c.ctx, method, nil, nil)))
			if !ok || !strings.Contains(panicked.Value, value) {
				c.Errorf("%s: got %v", method, panicked)
			}
		}
		c.wantFailure(errorOf(c.Call(c.ctx, "nothing", pattern(large), nil)), false, rpc.ErrUnknownMethod)
		c.wantFailure(errorOf(c.Call(c.ctx, strings.Repeat("n", 256), nil, nil)), false, xnic.ErrInvalid)
		c.wantFailure(errorOf(c.Call(c.ctx, "echo", pattern(large+1), nil)), false, rpc.ErrTooLarge)
		c.wantFailure(errorOf(c.Call(c.ctx, "echo", pattern(large), nil)), true, rpc.ErrTooLarge)
		c.wantEcho(c.Client, large-1)
		c.wantNoCallsHeld()
	})
}

func TestTheDeadlineAndTheCallerReachTheHandler(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		want, _ := c.ctx.Deadline()
		c.server.Handle("context", func(ctx context.Context, _, reply []byte) ([]byte, error) {
			if got, ok := ctx.Deadline(); !ok || got.Before(want) || got.After(want.Add(waitLimit/2)) {
				c.Errorf("the deadline is %v, want a little after %v", got, want)
			}
			return append(reply, rpc.CallerAddr(context.WithoutCancel(ctx))...), nil
		})
		if reply, err := c.Call(c.ctx, "context", nil, nil); err != nil || string(reply) != c.near.Addr() {
			c.Errorf("the caller is %q, with %v", reply, err)
		}
		ctx, cancel := context.WithCancel(context.Background())
		result := c.start(ctx, c.Client, nil)
		cancel()
		c.wantFailure(c.next(result), true, context.Canceled)
		wantError(c, c.next(c.ended), context.Canceled)
		c.wantFailure(errorOf(c.Call(ctx, "hold", nil, nil)), false, context.Canceled)
		wantError(c, errorOf(c.Call(after(c.T, shortWait), "hold", nil, nil)), context.DeadlineExceeded)
		c.wantNoCallsHeld()
	})
}

func TestCallsThatTimeOutLeaveNothingBehind(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		c.wantEcho(c.Client, 1)
		data := pattern(1 << 20)
		var timeouts atomic.Int64
		var wg sync.WaitGroup
		for seed := range uint64(16) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range c.repeats(200) {
					request := data[:random.IntN(1<<random.IntN(21))]
					ctx, cancel := context.WithTimeout(c.ctx, time.Duration(random.IntN(1000))*time.Microsecond)
					reply, err := c.Call(ctx, "echo", request, nil)
					cancel()
					if errors.Is(err, context.DeadlineExceeded) {
						timeouts.Add(1)
					} else if err != nil || !bytes.Equal(reply, request) {
						c.Errorf("%d bytes came back as %d, with %v", len(request), len(reply), err)
					}
				}
			})
		}
		wg.Wait()
		if timeouts.Load() == 0 {
			c.Error("no call has timed out")
		}
		c.wantEcho(c.Client, large)
		c.wantNoCallsHeld()
	})
}

func TestAHandlerThatBlocksWithoutWarningDelaysNoOther(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		blocked := make(chan struct{})
		defer close(blocked)
		c.server.Handle("echo", func(ctx context.Context, request, reply []byte) ([]byte, error) {
			if len(request) == 0 {
				c.held <- nil
				<-blocked
			}
			return echoHandler(ctx, request, reply)
		})
		for range 3 {
			for range 500 {
				c.wantEcho(c.Client, 8)
			}
			go func() { _, _ = c.Call(c.ctx, "echo", nil, nil) }()
			_ = c.next(c.held)
		}
		c.wantEcho(c.Client, 8)
	})
}

func TestAHandlerMayCallItsOwnServer(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		self := rpc.NewClient(c.far.Endpoint, c.far.Addr())
		c.server.Handle("count", func(ctx context.Context, request, reply []byte) ([]byte, error) {
			if len(request) < 10_000 {
				return reply, nil
			}
			return self.Call(ctx, "count", request[10_000:], append(reply, '.'))
		})
		if reply, err := c.Call(c.ctx, "count", pattern(large), nil); err != nil || len(reply) != large/10_000 {
			c.Errorf("got %q and %v", reply, err)
		}
	})
}

func TestAnOverloadedServerKeepsRoomForOtherClients(t *testing.T) {
	eachTransport(t, func(t *T) {
		c := newCallTest(t, &rpc.Server{MaxCalls: 16})
		var results []chan error
		for range 12 {
			results = append(results, c.start(c.ctx, c.Client, nil))
		}
		c.wantFailure(errorOf(c.Call(c.ctx, "echo", pattern(large), nil)), false, rpc.ErrOverloaded)
		c.wantEcho(rpc.NewClient(c.far.Endpoint, c.far.Addr()), 8)
		c.release()
		for _, result := range results {
			check(c, c.next(result))
		}
		c.wantEcho(c.Client, 8)
	})
}

func TestShutdownFinishesTheCallsThatItHasTaken(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		results := []chan error{c.start(c.ctx, c.Client, pattern(8)), c.start(c.ctx, c.Client, pattern(4<<20))}
		shutdown := make(chan error, 1)
		go func() { shutdown <- c.server.Shutdown(c.ctx) }()
		var err error
		for err == nil {
			_, err = c.Call(c.ctx, "echo", nil, nil)
		}
		c.wantFailure(err, false, rpc.ErrUnavailable)
		if len(shutdown)+len(c.served) > 0 {
			c.Fatal("Shutdown or Serve has not waited")
		}
		c.release()
		check(c, errors.Join(c.next(shutdown), c.next(c.served), c.far.Close()))
		for _, result := range results {
			check(c, c.next(result))
		}
	})
}

func TestAShutdownThatRunsOutOfTimeEndsTheHandlersContexts(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		result := c.start(c.ctx, c.Client, nil)
		wantError(c, c.server.Shutdown(after(c.T, shortWait)), context.DeadlineExceeded)
		wantError(c, c.next(c.ended), context.Canceled)
		c.wantFailure(c.next(result), true)
		check(c, c.next(c.served))
	})
}

func TestAShutdownFailsIfItsCallsAreCutOff(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		finish := make(chan struct{})
		defer close(finish)
		c.server.Handle("hold", func(context.Context, []byte, []byte) ([]byte, error) {
			c.held <- nil
			<-finish
			return nil, nil
		})
		c.start(c.ctx, c.Client, nil)
		shutdown := make(chan error, 1)
		go func() { shutdown <- c.server.Shutdown(c.ctx) }()
		var err error
		for !errors.Is(err, rpc.ErrUnavailable) && c.ctx.Err() == nil {
			_, err = c.Call(after(c.T, shortWait), "echo", nil, nil)
		}
		check(c, c.far.Close())
		wantError(c, c.next(shutdown), xnic.ErrClosed)
	})
}

func TestAClientDialsAgainAndRepeatsNoCall(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		result := c.start(c.ctx, c.Client, nil)
		check(c, c.far.Close())
		c.wantFailure(c.next(result), true, rpc.ErrUnavailable, xnic.ErrPeerClosed)
		wantError(c, c.next(c.served), xnic.ErrClosed)
		wantError(c, c.next(c.ended), context.Canceled)
		c.wantFailure(errorOf(c.Call(after(c.T, shortWait), "hold", nil, nil)), false, rpc.ErrUnavailable)
		again := c.far.reopen()
		go func() { _ = c.server.Serve(again.Endpoint) }()
		for errorOf(c.Call(c.ctx, "echo", nil, nil)) != nil && c.ctx.Err() == nil { // The attempt under way may still fail.
			runtime.Gosched()
		}
		c.wantEcho(c.Client, 8)
		if runs := c.runs.Load(); runs != 1 {
			c.Errorf("the handler ran %d times", runs)
		}
		check(c, c.near.Close())
		c.wantFailure(errorOf(c.Call(c.ctx, "echo", nil, nil)), false, xnic.ErrClosed)
	})
}

func TestCallsDoNotAllocate(t *testing.T) {
	eachCallTest(t, func(c *callTest) {
		if underRaceDetector() {
			c.Skip("sync.Pool drops buffers under the race detector")
		}
		request, reply := pattern(100_000), make([]byte, 100_000)
		wantNoAllocation(c.T, func() error {
			for _, size := range [...]int{64, 5000, len(request)} {
				if _, err := c.Call(c.ctx, "echo", request[:size], reply[:0]); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
