package apitest

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

func TestACallWithAnEndedContextDoesNothing(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		word := []uint64{0}
		handle, err := b.Register(xnic.Bytes(word), xnic.RemoteRead|xnic.RemoteWrite)
		check(t, err)
		b.send(1, "waiting")
		check(t, b.Flush(b.ctx, b.peer))
		ended := after(t, 0)
		at := xnic.Remote{Peer: a.peer, Handle: handle}
		wantError(t, a.Send(ended, a.peer, 1, nil), context.DeadlineExceeded, xnic.ErrNotSent)
		for _, err := range []error{
			errorOf(a.Recv(ended, a.peer, 1, make([]byte, 7))),
			a.Put(ended, at, []byte{1}),
			a.Get(ended, at, make([]byte, 1)),
			errorOf(a.FetchAdd(ended, at, 1)),
			errorOf(a.CompareAndSwap(ended, at, 0, 1)),
			a.Flush(ended, a.peer),
			a.WaitCompletion(ended),
			errorOf(a.Connect(ended, closedPort(t))),
		} {
			wantError(t, err, context.DeadlineExceeded)
		}
		a.roundTrip()
		wantEqual(t, "whether a second peer was made", !a.Gone(a.peer+1), false)
		stats := b.Stats().Messages
		wantEqual(t, "what has reached the peer", stats.ShortReceived+stats.AccessesServed, 0)
		a.expect(1, "waiting")
	})
}

// recvWithTimeouts repeats a Recv whose context is far shorter than a message takes.
func (e *end) recvWithTimeouts(buf []byte) {
	e.t.Helper()
	for e.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(e.ctx, 100*time.Microsecond)
		_, err := e.Recv(ctx, xnic.AnyPeer, 1, buf)
		cancel()
		if err == nil {
			return
		}
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, xnic.ErrAborted) {
			e.t.Fatal(err)
		}
	}
	e.t.Fatal("the message never arrived")
}

func TestARecvThatTimesOutFinishesItsMessage(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		data := pattern(16 << 20)
		buf := make([]byte, 16<<20)
		send := a.StartSend(a.peer, 1, data)
		b.recvWithTimeouts(buf)
		a.wait(send)
		wantBytes(t, buf, data)
	})
}

func TestARecvThatTimesOutLeavesAStalledMessage(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, anyPeer := range map[string]bool{"from any peer": true, "from its peer": false} {
			t.Run(name, func(t *T) {
				a, b, network := relayedPair(t, xnic.Config{})
				from := b.peer
				if anyPeer {
					from = xnic.AnyPeer
				}
				network.set(dropBulk, passAll)
				data := pattern(large)
				buf := make([]byte, large)
				send := a.StartSend(a.peer, 1, data)
				a.send(1, "later")
				a.roundTrip()
				_, err := b.Recv(after(t, shortWait), from, 1, buf)
				wantEqual(t, "the error", err, context.DeadlineExceeded)
				eventually(t, "the payload was on its way", func() bool { return a.Stats().Link.BulkSent > 0 })
				clear(buf)
				network.restore()
				a.roundTrip()
				wantBytes(t, buf, make([]byte, large))
				b.expect(1, string(data))
				b.expect(1, "later")
				a.wait(send)
				b.wantNothingHeld()
			})
		}
	})
}

func TestCancelAbortsNoMessageWhoseSendHasCompleted(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network := relayedPair(t, xnic.Config{MaxUnexpected: 1})
		a.send(1, "kept")
		a.roundTrip()
		network.cut()
		recv := b.StartRecv(b.peer, 1, make([]byte, 4))
		recv.Cancel()
		b.fails(recv, xnic.ErrCanceled)
		network.restore()
		b.expect(1, "kept")
		check(t, a.Flush(a.ctx, a.peer))
		wantEqual(t, "the count of demoted messages", a.Stats().Messages.Demoted, 1)
	})
}

func TestAFlooderTakesTurnsWithOthers(t *testing.T) {
	eachTransport(t, func(t *T) {
		server := open(t, xnic.Config{})
		flooder, _ := server.newClient()
		caller, _ := server.newClient()
		for i := range 1000 {
			flooder.send(1, strconv.Itoa(i))
		}
		check(t, flooder.Flush(flooder.ctx, flooder.peer))
		caller.send(1, "call")
		check(t, caller.Flush(caller.ctx, caller.peer))
		for _, text := range []string{"0", "call", "1", "2"} {
			server.expectMatch(xnic.Match{Peer: xnic.AnyPeer, Tag: 1}, text)
		}
	})
}

func TestBacklogShowsAPeerThatHasStoppedReading(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pairWith(t, xnic.Config{MaxUnexpected: 1})
		a.send(1, "copied")
		send := a.StartSend(a.peer, 1, pattern(large))
		a.roundTrip()
		wantEqual(t, "the backlog", a.Backlog(a.peer), xnic.Backlog{Sends: 2, Bytes: len("copied") + large})
		b.expect(1, "copied")
		b.expect(1, string(pattern(large)))
		a.wait(send)
		wantEqual(t, "the backlog", a.Backlog(a.peer), xnic.Backlog{})
		wantEqual(t, "the backlog of nobody", a.Backlog(xnic.AnyPeer), xnic.Backlog{})
	})
}

func TestDepartedPeersLeaveThePoolToLiveOnes(t *testing.T) {
	eachTransport(t, func(t *T) {
		const pool, size, clients = 128 << 10, 30_000, 12
		server := open(t, xnic.Config{MaxUnexpected: pool})
		for range clients {
			client, number := server.newClient()
			client.send(9, string(pattern(size)))
			check(t, client.Close())
			eventually(t, "the client has gone", func() bool { return server.Gone(number) })
		}
		if stats := server.Stats().Messages; stats.DepartedBytes < 2*pool || stats.EagerReceived != clients {
			t.Errorf("want every message kept, far beyond the pool: %+v", stats)
		}
		for range clients {
			server.expectMatch(xnic.Match{Peer: xnic.AnyPeer, Tag: 9}, string(pattern(size)))
		}
		wantEqual(t, "the bytes of departed peers", server.Stats().Messages.DepartedBytes, 0)
	})
}

func TestAbandonedReceivesHoldBoundedMemory(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless(onlyTables, udp, portable)
		a, _ := pair(t)
		heap := liveHeap()
		for tag := range uint64(scaled(3_000_000)) {
			a.StartRecv(a.peer, tag*0x9e3779b97f4a7c15>>1, nil).Abandon()
			if tag%16 == 0 {
				a.StartRecv(xnic.AnyPeer, tag<<1|1<<63, nil).Abandon()
			}
		}
		if growth := liveHeap() - heap; growth > 56<<20 {
			t.Errorf("the heap has grown by %d MiB", growth>>20)
		}
	})
}

func TestAnOutsiderFailsNoReceiveOfAJob(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(needsICMP, portable)
		l := newLauncher(t, 2)
		ctx := after(t, waitLimit)
		jobs, errs := l.join(same(xnic.Config{}))
		check(t, errors.Join(errs...))
		recv := jobs[0].StartRecv(xnic.AnyPeer, 1, nil)
		wantError(t, errorOf(jobs[0].Connect(ctx, closedPort(t))), xnic.ErrRefused)
		for range 2 {
			check(t, jobs[1].Send(ctx, 0, 1, nil))
		}
		check(t, errorOf(recv.Wait(ctx)))
		check(t, errorOf(jobs[0].Recv(ctx, xnic.AnyPeer, 1, nil)))
		onEach(t, jobs, (*xnic.Job).Close)
	})
}
