package apitest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

// A caller makes calls in windows, with a deadline that it keeps moving to the
// moment at which their replies arrive.
type caller struct {
	*end
	giveUp   func(c *caller, r xnic.Request, tag uint64) (answered bool)
	replies  replies
	buffers  [][]byte
	timeout  time.Duration
	next     uint64
	outcomes outcomes
	filler   []byte
}

type outcomes struct{ Answered, TimedOut, Aborted int }

// replies gives each tag its content.
type replies []byte

const replyVariants = 251

func (r replies) to(tag uint64) []byte { return r[tag%replyVariants:][:len(r)-replyVariants] }

func abandonCall(_ *caller, r xnic.Request, _ uint64) bool {
	r.Abandon()
	return false
}

func cancelCall(c *caller, r xnic.Request, tag uint64) bool {
	r.Cancel()
	_, err := r.Wait(c.ctx)
	switch {
	case errors.Is(err, xnic.ErrAborted):
		c.outcomes.Aborted++
	case errors.Is(err, xnic.ErrCanceled): // which leaves the reply to come
		c.StartRecv(c.peer, tag, nil).Abandon()
	default:
		check(c.t, err)
	}
	return err == nil
}

func (c *caller) callWindow() {
	recvs := make([]xnic.Request, 0, 64)
	for i, buf := range c.buffers {
		if !bytes.Equal(buf, c.filler) {
			c.t.Fatalf("before call %d, a buffer was written after its call had returned", c.next)
		}
		recvs = append(recvs, c.StartRecv(c.peer, c.next+uint64(i), buf))
	}
	check(c.t, c.Send(c.ctx, c.peer, c.next, nil))
	deadline := time.Now().Add(c.timeout)
	before := c.outcomes.TimedOut
	for i, r := range recvs {
		c.collect(r, c.buffers[i], deadline)
	}
	if c.outcomes.TimedOut-before > len(recvs)/2 {
		c.timeout += c.timeout/8 + time.Microsecond
	} else {
		c.timeout -= c.timeout / 8
	}
}

func (c *caller) collect(r xnic.Request, buf []byte, deadline time.Time) {
	_, err := r.WaitUntil(deadline)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && !c.giveUp(c, r, c.next):
		c.outcomes.TimedOut++
	case bytes.Equal(buf, c.replies.to(c.next)):
		c.outcomes.Answered++
	default:
		c.t.Fatalf("call %d has the wrong reply, with the error %v", c.next, err)
	}
	copy(buf, c.filler)
	c.next++
}

// answerWindows answers each request with a window of replies, until the caller leaves.
func answerWindows(e *end, content replies, window int) error {
	sends := make([]xnic.Request, window)
	buffers := make([][]byte, window)
	for {
		request, err := e.Recv(e.ctx, e.peer, xnic.AnyTag, nil)
		if err != nil {
			return err
		}
		for i := range sends {
			tag := request.Tag + uint64(i)
			buffers[i] = append(buffers[i][:0], content.to(tag)...)
			sends[i] = e.StartSend(e.peer, tag, buffers[i])
		}
		for i, send := range sends {
			if _, err := send.Wait(e.ctx); err != nil && !errors.Is(err, xnic.ErrAborted) {
				return err
			}
			clear(buffers[i])
		}
	}
}

// The two ways of giving up make a million calls between them on UDP.
func TestCallsThatTimeOutLeakNothing(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn("a window of replies arrives all at once, so too few calls miss the deadline", sharedMemory)
		for call, giveUp := range map[string]func(*caller, xnic.Request, uint64) bool{"Abandon": abandonCall, "Cancel": cancelCall} {
			for class, load := range callLoads {
				t.Run(fmt.Sprint(call, "/", class), func(t *T) {
					client, server := pair(t)
					client.ctx, server.ctx = t.Context(), t.Context()
					c := &caller{end: client, giveUp: giveUp, replies: pattern(load.size + replyVariants)}
					c.run(server, load)
					if sentByClass(server.Stats())[class] < c.next/2 {
						t.Errorf("too few replies were %s: %+v", class, server.Stats().Messages)
					}
				})
			}
		}
	})
}

type callLoad struct{ size, window, calls int }

var callLoads = map[string]callLoad{
	"short":      {size: 100, window: 32, calls: 480_000},
	"eager":      {size: 12_000, window: 4, calls: 14_000},
	"rendezvous": {size: 40_000, window: 2, calls: 6000},
}

func (c *caller) run(server *end, load callLoad) {
	const spareHeap = 4 << 20
	c.filler = bytes.Repeat([]byte{0xee}, load.size)
	for range load.window {
		c.buffers = append(c.buffers, bytes.Clone(c.filler))
	}
	served := inBackground(func() error { return answerWindows(server, c.replies, load.window) })
	calls := scaled(c.t.repeats(load.calls))
	c.callUpTo(calls/5, server)
	heap := liveHeap()
	c.callUpTo(calls, server)
	growth := liveHeap() - heap
	c.t.Logf("%+v; the heap grew by %d KiB", c.outcomes, growth>>10)
	if growth > spareHeap || min(c.outcomes.Answered, c.outcomes.TimedOut) < calls/20 {
		c.t.Error("want a flat heap, and plenty of each outcome")
	}
	check(c.t, c.Close())
	wantError(c.t, served(), xnic.ErrPeerClosed)
}

// callUpTo makes calls, and then checks that only the server's next receive is left.
func (c *caller) callUpTo(calls int, server *end) {
	for c.next < uint64(calls) {
		c.callWindow()
	}
	c.wantNothingHeld()
	eventually(c.t, "the server holds nothing", func() bool {
		s := server.Stats().Messages
		return s.Requests == 1 && s.Sends+s.Queued+s.Envelopes+s.UnexpectedBytes == 0
	})
	wantCreditsAgree(c.end, server)
}
