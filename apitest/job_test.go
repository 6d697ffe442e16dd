package apitest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

func TestWithoutALauncherAJobHasOneRank(t *testing.T) {
	outsideTable(t, "it is about the interface that a lone rank picks", func(t *T) {
		ctx := after(t, waitLimit)
		job, err := joinAlone(t)
		check(t, err)
		wantEqual(t, "rank and size", [2]int{job.Rank(), job.Size()}, [2]int{0, 1})
		wantEqual(t, "the interface", job.Info().Interface, "lo")
		check(t, job.Send(ctx, 0, 1, []byte("me")))
		buf := make([]byte, 2)
		check(t, errorOf(job.Recv(ctx, 0, 1, buf)))
		wantBytes(t, buf, []byte("me"))
		check(t, job.Barrier(ctx))
		check(t, job.Close())
		check(t, job.Close())
		wantError(t, job.Send(ctx, 0, 1, nil), xnic.ErrClosed)
	})
}

func TestAPeersNumberIsItsRank(t *testing.T) {
	eachTransport(t, func(t *T) {
		const size = 7
		l := newLauncher(t, size)
		ctx := after(t, waitLimit)
		jobs, errs := l.join(same(xnic.Config{}))
		check(t, errors.Join(errs...))
		for _, job := range jobs {
			wantEqual(t, "packets before first use", job.Stats().Link.PacketsSent, 0)
		}
		onEach(t, jobs, func(job *xnic.Job) error {
			for rank := range size {
				job.StartSend(rank, 1, []byte{byte(job.Rank())}).Notify(0)
			}
			for range size {
				var from [1]byte
				if status, err := job.Recv(ctx, xnic.AnyPeer, 1, from[:]); err != nil || status.Peer != int(from[0]) {
					return fmt.Errorf("rank %d's message came from peer %d: %w", from[0], status.Peer, err)
				}
			}
			return nil
		})
		err := jobs[0].Send(ctx, size, 1, nil)
		wantError(t, err, xnic.ErrUnknownPeer)
		wantMention(t, err, "0 to 6")
		onEach(t, jobs, (*xnic.Job).Close)
		for _, served := range l.served {
			check(t, served())
		}
	})
}

func TestNoRankLeavesABarrierEarly(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, size := range []int{2, 3, 5, 8, 13} {
			jobs := newJob(t, size, xnic.Config{})
			ctx := after(t, waitLimit)
			var entered atomic.Int64
			onEach(t, jobs, func(job *xnic.Job) error {
				decoy := job.StartRecv(xnic.AnyPeer, xnic.AnyTag, nil)
				for round := range size {
					if round == job.Rank() {
						time.Sleep(2 * time.Millisecond)
					}
					entered.Add(1)
					if err := job.Barrier(ctx); err != nil || entered.Load() < int64((round+1)*size) {
						return fmt.Errorf("left barrier %d after %d entries: %w", round, entered.Load(), err)
					}
				}
				if _, done, _ := decoy.Test(); done {
					return errors.New("a barrier matched the program's receive")
				}
				return nil
			})
		}
	})
}

func TestACanceledBarrierFailsLaterOnes(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 2, xnic.Config{})
		wantError(t, jobs[0].Barrier(after(t, shortWait)), context.DeadlineExceeded)
		wantMention(t, jobs[0].Barrier(after(t, waitLimit)), "an earlier collective")
		onEach(t, jobs, (*xnic.Job).Close)
	})
}

func TestReservedSpacesAreRefused(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, _ := pair(t)
		loan, _ := a.Borrow()
		to := xnic.Envelope{Peer: a.peer, Space: xnic.MaxSpace + 1}
		match := xnic.Match{Peer: a.peer, Space: xnic.MaxSpace + 2}
		for _, r := range []xnic.Request{
			a.StartSendTo(to, nil), a.StartSendLoan(to, loan, 1),
			a.StartRecvMatch(match, nil), a.StartProbe(match), a.StartClaim(match), a.StartRecvLoan(match),
		} {
			a.fails(r, xnic.ErrInvalid)
		}
		wantEqual(t, "the number of buffers", a.Stats().Messages.Buffers, 0)
	})
}

func TestCloseLosesNoLastMessage(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 4, xnic.Config{})
		ctx := after(t, waitLimit)
		short, long := pattern(100), pattern(large)
		var closed []func() error
		for _, job := range jobs[:3] { // each neither waits for its sends, nor has a connection yet
			job.StartSend(3, 1, short)
			job.StartSend(3, 2, long)
			closed = append(closed, untilAsleep(t, job.Close))
		}
		for rank := range 3 {
			for tag, want := range map[uint64][]byte{1: short, 2: long} {
				buf := make([]byte, len(want))
				check(t, errorOf(jobs[3].Recv(ctx, rank, tag, buf)))
				wantBytes(t, buf, want)
			}
		}
		check(t, jobs[3].Close())
		for _, result := range closed {
			check(t, result())
		}
	})
}

// A barrier reaches most ranks by way of others, so it can overtake what was sent them directly.
func TestCloseOvertakesNoMessage(t *testing.T) {
	eachTransport(t, func(t *T) {
		const size = 12
		for _, length := range []int{1, 20_000, large} {
			jobs := newJob(t, size, xnic.Config{})
			ctx := after(t, waitLimit)
			message := pattern(length)
			onEach(t, jobs, func(job *xnic.Job) error { return job.Barrier(ctx) })
			onEach(t, jobs, func(job *xnic.Job) error {
				to := (job.Rank() + size - 1) % size // a rank that the barrier does not send to
				got := make([]byte, length)
				unmatched := job.StartSend(to, 2, make([]byte, large))
				send := job.StartSend(to, 1, message)
				receive := job.StartRecv(xnic.AnyPeer, 1, got)
				if err := errors.Join(job.Close(), xnic.WaitAll(ctx, send, receive)); err != nil {
					return err
				}
				if _, err := unmatched.Wait(ctx); !errors.Is(err, xnic.ErrNotSent) && !errors.Is(err, xnic.ErrPeerClosed) {
					return fmt.Errorf("a send that nobody receives gives %w", err)
				}
				if !bytes.Equal(got, message) {
					return errors.New("the last message is damaged")
				}
				return nil
			})
		}
	})
}

// shortPeerTimeout is a PeerTimeout that tests can outwait.
const shortPeerTimeout = 400 * time.Millisecond

func TestARankThatClosesEarlyHangsNobody(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		for name, wait := range map[string]func(context.Context, *xnic.Job) error{
			"receive":     func(ctx context.Context, job *xnic.Job) error { return errorOf(job.Recv(ctx, 3, 1, nil)) },
			"any receive": func(ctx context.Context, job *xnic.Job) error { return errorOf(job.Recv(ctx, xnic.AnyPeer, 1, nil)) },
			"completion": func(ctx context.Context, job *xnic.Job) error {
				job.StartRecv(xnic.AnyPeer, 1, nil).Notify(1)
				err := job.WaitCompletion(ctx)
				results := make([]xnic.Completion, 1)
				job.Poll(results)
				return errors.Join(err, results[0].Err)
			},
			"large send": func(ctx context.Context, job *xnic.Job) error { return job.Send(ctx, 3, 1, make([]byte, large)) },
			"barrier":    func(ctx context.Context, job *xnic.Job) error { return job.Barrier(ctx) },
		} {
			t.Run(name, func(t *T) {
				t.Parallel()
				jobs := newJob(t, 8, xnic.Config{PeerTimeout: shortPeerTimeout})
				jobs[3].StartRecv(0, 9, nil) // as an error leaves it
				closed := inBackground(func() error { return errors.Join(tryEach(jobs[1:], (*xnic.Job).Close)...) })
				wantError(t, wait(after(t, waitLimit), jobs[0]), xnic.ErrPeerClosed)
				check(t, errors.Join(jobs[0].Close(), closed()))
			})
		}
	})
}

func TestOneLookTellsThatAllOthersHaveClosed(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		for name, look := range map[string]func(*xnic.Job, xnic.Request) error{
			"Test":      func(_ *xnic.Job, r xnic.Request) error { _, _, err := r.Test(); return err },
			"WaitUntil": func(_ *xnic.Job, r xnic.Request) error { return errorOf(r.WaitUntil(time.Now())) },
			"Poll": func(job *xnic.Job, r xnic.Request) error {
				var results [1]xnic.Completion
				r.Notify(1)
				job.Poll(results[:])
				return results[0].Err
			},
			"probe": func(job *xnic.Job, _ xnic.Request) error {
				probe := job.StartProbe(xnic.Match{Peer: xnic.AnyPeer, Tag: 2})
				defer probe.Abandon()
				_, _, err := probe.Test()
				return err
			},
		} {
			t.Run(name, func(t *T) {
				t.Parallel()
				jobs := newJob(t, 2, xnic.Config{PeerTimeout: shortPeerTimeout})
				ctx := after(t, waitLimit)
				closed := inBackground(jobs[1].Close)
				r := jobs[0].StartRecv(xnic.AnyPeer, 1, nil)
				wantError(t, errorOf(jobs[0].Recv(ctx, 1, 2, nil)), xnic.ErrPeerClosed)
				wantError(t, look(jobs[0], r), xnic.ErrPeerClosed)
				check(t, errors.Join(jobs[0].Close(), closed()))
			})
		}
	})
}

func TestARootThatOutlastsTheOthersGetsItsOwnMessage(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		jobs := newJob(t, 3, xnic.Config{PeerTimeout: shortPeerTimeout})
		ctx := after(t, waitLimit)
		onEach(t, jobs, func(job *xnic.Job) error {
			var results []xnic.Request
			if job.Rank() == 0 {
				for range job.Size() {
					results = append(results, job.StartRecv(xnic.AnyPeer, 1, make([]byte, large)))
				}
				for rank := 1; rank < job.Size(); rank++ { // these end when the rank has given up on sending more
					wantError(t, errorOf(job.Recv(ctx, rank, 2, nil)), xnic.ErrPeerClosed)
				}
				job.Poll(nil) // which is not for those
				time.Sleep(shortPeerTimeout / 2)
			}
			return errors.Join(job.Send(ctx, 0, 1, make([]byte, large)), xnic.WaitAll(ctx, results...), job.Close())
		})
	})
}

// After a barrier the ranks still poll their shared memory, so the next wait begins with an inline poll.
func TestAnInlinePollIsNoSignOfLifeInARankThatCloses(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		for barriers := range 4 {
			t.Run(fmt.Sprint(barriers), func(t *T) {
				t.Parallel()
				jobs := newJob(t, 2, xnic.Config{PeerTimeout: shortPeerTimeout})
				ctx := after(t, waitLimit/2)
				for range barriers {
					onEach(t, jobs, func(job *xnic.Job) error { return job.Barrier(ctx) })
				}
				closed := inBackground(jobs[1].Close)
				wantError(t, errorOf(jobs[0].Recv(ctx, 1, 1, nil)), xnic.ErrPeerClosed)
				check(t, errors.Join(jobs[0].Close(), closed()))
			})
		}
	})
}

func TestARankServesWhileItWaitsInClose(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *T) {
		t.Parallel()
		jobs := newJob(t, 3, xnic.Config{PeerTimeout: shortPeerTimeout})
		ctx := after(t, waitLimit)
		word := []uint64{42}
		handle, err := jobs[2].Register(xnic.Bytes(word), xnic.RemoteRead)
		check(t, err)
		server := inBackground(func() error {
			for {
				status, err := jobs[1].Recv(ctx, xnic.AnyPeer, 1, nil)
				if err == nil {
					err = jobs[1].Send(ctx, status.Peer, 2, nil)
				}
				if err != nil {
					return err
				}
			}
		})
		closed := inBackground(func() error { return errors.Join(tryEach(jobs[1:], (*xnic.Job).Close)...) })
		wantError(t, errorOf(jobs[0].Recv(ctx, 2, 1, nil)), xnic.ErrPeerClosed) // so a PeerTimeout has passed
		time.Sleep(shortPeerTimeout)
		check(t, jobs[0].Send(ctx, 1, 1, nil))
		check(t, errorOf(jobs[0].Recv(ctx, 1, 2, nil)))
		got := []uint64{0}
		check(t, jobs[0].Get(ctx, xnic.Remote{Peer: 2, Handle: handle}, xnic.Bytes(got)))
		wantEqual(t, "the word", got[0], 42)
		check(t, errors.Join(jobs[0].Close(), closed()))
		wantError(t, server(), xnic.ErrClosed)
	})
}

func TestALostRankFailsReceivesFromAnyPeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(needsICMP, portable)
		jobs := newJob(t, 3, xnic.Config{})
		ctx := after(t, waitLimit)
		check(t, jobs[1].Send(ctx, 0, 2, nil))
		check(t, jobs[1].Flush(ctx, 0))
		pending := jobs[0].StartRecv(xnic.AnyPeer, 1, nil)
		check(t, jobs[2].Endpoint.Close()) // with no connection, it says no goodbye
		err := jobs[0].Send(ctx, 2, 1, nil)
		wantError(t, err, xnic.ErrPeerLost)
		wantMention(t, err, "rank 2", "Close")
		wantError(t, errorOf(pending.Wait(ctx)), xnic.ErrPeerLost)
		check(t, errorOf(jobs[0].Recv(ctx, xnic.AnyPeer, 2, nil)))
		wantError(t, errorOf(jobs[0].Recv(ctx, xnic.AnyPeer, 2, nil)), xnic.ErrPeerLost)
		for _, err := range tryEach(jobs[:2], (*xnic.Job).Close) {
			wantMention(t, err, "peer")
		}
	})
}

func TestAbortWithoutALauncherEndsTheJob(t *testing.T) {
	eachTransport(t, func(t *T) {
		job, err := joinAlone(t)
		check(t, err)
		pending := job.StartRecv(xnic.AnyPeer, 1, nil)
		wantMention(t, job.Abort(3, "no input"), "code 3", "no input")
		wantMention(t, errorOf(pending.Wait(t.Context())), "no input")
		check(t, job.Close())
	})
}
