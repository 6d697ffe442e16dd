package apitest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

// disagreements are calls in which odd is set on one rank.
var disagreements = map[string]func(ctx context.Context, g *xnic.Group, odd int) error{
	"bytes": func(ctx context.Context, g *xnic.Group, odd int) error {
		return g.Allgather(ctx, make([]byte, 8+odd), make([]byte, (8+odd)*g.Size()))
	},
	"is in": func(ctx context.Context, g *xnic.Group, odd int) error {
		if odd == 1 {
			return g.Barrier(ctx)
		}
		return g.Allgather(ctx, make([]byte, 8), make([]byte, 8*g.Size()))
	},
	"element type": func(ctx context.Context, g *xnic.Group, odd int) error {
		if odd == 1 {
			return xnic.Allreduce(ctx, g, []int64{1}, []int64{0}, xnic.Sum)
		}
		return xnic.Allreduce(ctx, g, []float64{1}, []float64{0}, xnic.Sum)
	},
}

func TestAWrongBlockIsAnError(t *testing.T) {
	eachTransport(t, func(t *T) {
		for want, call := range disagreements {
			jobs := newJob(t, 4, xnic.Config{})
			ctx := after(t, waitLimit)
			errs := tryEach(jobs, func(job *xnic.Job) error { return call(ctx, job.Group, job.Rank()/3) })
			for _, err := range errs {
				wantError(t, err, xnic.ErrMismatch)
			}
			wantMention(t, errors.Join(errs...), want) // at whichever rank saw it first
			onEach(t, jobs, (*xnic.Job).Close)
		}
	})
}

// With two roots, no rank would otherwise get a message that it does not expect.
func TestCheckingFindsTwoRoots(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 5, xnic.Config{CheckCollectives: true})
		ctx := after(t, waitLimit)
		for _, err := range tryEach(jobs, func(job *xnic.Job) error { return job.Broadcast(ctx, 4*(job.Rank()/4), make([]byte, 8)) }) {
			wantError(t, err, xnic.ErrMismatch)
		}
	})
}

// eachAllToAll runs test for the algorithms in which every rank needs every other.
func eachAllToAll(t *T, test func(t *T, jobs []*xnic.Job, start func(*xnic.Job) xnic.Request)) {
	if underRaceDetector() {
		t.skipUnless("under the race detector it is too long to repeat", sharedMemory, portable)
	}
	for _, o := range []plan.Operation{plan.Barrier, plan.Allgather, plan.Alltoall, plan.Allreduce, plan.ReduceScatter} {
		for _, a := range o.Algorithms() {
			for _, count := range []int{1, 30_000} {
				t.Run(fmt.Sprint(o, "/", a, "/", count), func(t *T) {
					// They do not run in parallel, since one job could take the port of a rank that another has lost.
					test(t, newJob(t, 6, xnic.Config{Algorithms: fmt.Sprint(o, "=", a)}), func(job *xnic.Job) xnic.Request {
						r, _, _ := startCollective(job.Group, o, count)
						return r
					})
				})
			}
		}
	}
}

func TestALostRankFailsAllThatNeedIt(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipOn(needsICMP, portable)
		eachAllToAll(t, func(t *T, jobs []*xnic.Job, start func(*xnic.Job) xnic.Request) {
			ctx := after(t, waitLimit)
			check(t, jobs[5].Endpoint.Close())
			for _, err := range tryEach(jobs[:5], func(job *xnic.Job) error { return errorOf(start(job).Wait(ctx)) }) {
				wantError(t, err, xnic.ErrPeerLost)
				wantMention(t, err, "rank 5")
			}
		})
	})
}

func TestACanceledCollectiveFailsItsGroup(t *testing.T) {
	eachTransport(t, func(t *T) {
		eachAllToAll(t, func(t *T, jobs []*xnic.Job, start func(*xnic.Job) xnic.Request) {
			ctx := after(t, waitLimit)
			others := make([]*xnic.Group, len(jobs))
			onEach(t, jobs, func(job *xnic.Job) (err error) { others[job.Rank()], err = job.Split(ctx, 0, 0); return err })
			canceled := start(jobs[0])
			canceled.Cancel()
			wantError(t, errorOf(canceled.Wait(ctx)), xnic.ErrCanceled)
			onEach(t, jobs, func(job *xnic.Job) error {
				if job.Rank() > 0 {
					// The messages that it had sent by then may be all that a rank needs.
					if _, err := start(job).Wait(ctx); err != nil && !errors.Is(err, xnic.ErrAborted) {
						return err
					}
				}
				if err := job.Barrier(ctx); !errors.Is(err, xnic.ErrAborted) && !errors.Is(err, xnic.ErrCanceled) {
					return fmt.Errorf("a later barrier at rank %d gives %w", job.Rank(), err)
				}
				return errors.Join(others[job.Rank()].Barrier(ctx), job.Close())
			})
		})
	})
}

// A rank that is alone never waits, like one whose peers are always ahead of it.
func TestACollectiveWithAnEndedContextDoesNothing(t *testing.T) {
	eachTransport(t, func(t *T) {
		ctx := after(t, waitLimit)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		for _, size := range []int{1, 2} {
			jobs := newJob(t, size, xnic.Config{})
			sum := []int{0}
			wantError(t, jobs[0].Barrier(ended), context.Canceled)
			wantError(t, jobs[0].Broadcast(ended, 0, []byte{1}), context.Canceled)
			wantError(t, xnic.Allreduce(ended, jobs[0].Group, []int{1}, sum, xnic.Sum), context.Canceled)
			wantError(t, errorOf(jobs[0].Split(ended, 0, 0)), context.Canceled)
			wantEqual(t, "the sum", sum[0], 0)
			onEach(t, jobs, func(job *xnic.Job) error { return job.Barrier(ctx) })
		}
	})
}

func TestAnOperatorsPanicIsAnError(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 2, xnic.Config{})
		ctx := after(t, waitLimit)
		for _, err := range tryEach(jobs, func(job *xnic.Job) error {
			return xnic.Allreduce(ctx, job.Group, []int{0}, []int{0}, func(to, a, b []int) { to[0] = a[0] / b[0] })
		}) {
			wantMention(t, err, "panicked", "divide by zero")
		}
	})
}

// Rank 1 passes the check on the message that rank 0 sent before it gave up.
func TestCancelingInTheCheckHangsNobody(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 2, xnic.Config{CheckCollectives: true})
		ctx := after(t, waitLimit)
		onEach(t, jobs, func(job *xnic.Job) error { return job.Barrier(ctx) })
		jobs[0].StartBarrier().Abandon()
		wantError(t, jobs[1].Barrier(ctx), xnic.ErrAborted)
	})
}

func TestNoRankWaitsForOneThatStoppedAtAnError(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, ahead := range []int{0, 3} { // calls that rank 1 has begun before the failure
			jobs := newJob(t, 3, xnic.Config{})
			ctx := after(t, waitLimit)
			onEach(t, jobs, func(job *xnic.Job) error { return job.Alltoall(ctx, nil, nil) })
			var early []xnic.Request
			for range ahead {
				early = append(early, jobs[1].StartBarrier())
			}
			jobs[0].StartBarrier().Abandon() // its last call
			for _, err := range tryEach(jobs[1:], func(job *xnic.Job) error {
				if job.Rank() == 1 && ahead > 0 {
					return errorOf(early[ahead-1].Wait(ctx))
				}
				job.StartBarrier()
				return job.Barrier(ctx)
			}) {
				wantError(t, err, xnic.ErrAborted)
				wantMention(t, err, "rank 0")
			}
			onEach(t, jobs, (*xnic.Job).Close)
		}
	})
}

func TestCheckingTellsAllOfOneWrongBlock(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 4, xnic.Config{CheckCollectives: true})
		ctx := after(t, waitLimit)
		for _, err := range tryEach(jobs, func(job *xnic.Job) error {
			extra := job.Rank() / 3
			return job.Alltoallv(ctx, make([]byte, 4+extra), []int{1 + extra, 1, 1, 1}, make([]byte, 4), []int{1, 1, 1, 1})
		}) {
			wantError(t, err, xnic.ErrMismatch)
		}
	})
}
