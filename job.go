package xnic

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/xnic-net/xnic/internal/rendezvous"
	"github.com/xnic-net/xnic/pmi"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// launcherTimeout is how long a launcher may take to answer a goodbye, or to act on an abort.
const launcherTimeout = 10 * time.Second

// A Job is one rank's view of a set of processes that were started together. It has
// all the methods of its Endpoint, on which a peer's number is its rank, and of the
// Group of all ranks.
//
// The ranks depend on each other, so the loss of one also fails receives from AnyPeer, and
// such a receive waits for a rank that stalls in mid-message.
type Job struct {
	*Endpoint
	*Group
	launcher    *pmi.Client         // nil if there is none
	session     *rendezvous.Session // stands in for the launcher; nil under PMI, and in a job of one
	retireAfter time.Duration       // how long Close lets the program be idle before its peers' operations fail
	endOnce     sync.Once
}

// Close waits until every rank has called it. Until then pending operations go on, other
// goroutines may start more, and registered memory is served. It then lets every remote
// access finish, and every send and receive that match, so no last message is lost, and
// closes the endpoint. A collective that is still under way then fails, so wait for those
// first. Further calls return nil.
//
// A rank that has met an error should call Abort instead. If it does not, and leaves
// its endpoint alone for 30 s, or for PeerTimeout if that is set, the operations that
// wait for it fail with ErrPeerClosed.
func (j *Job) Close() (err error) {
	j.endOnce.Do(func() {
		err = j.finish()
		if err != nil && j.session != nil {
			j.session.Quit(context.Background(), fmt.Sprintf("rank %d cannot finish: %v", j.Rank(), err))
		}
		err = errors.Join(err, j.Endpoint.Close())
		if j.launcher != nil {
			ctx, cancel := context.WithTimeout(context.Background(), launcherTimeout)
			defer cancel()
			err = errors.Join(err, j.launcher.Finalize(ctx))
			_ = j.launcher.Close() // it has nothing left to deliver
		}
	})
	return err
}

// finish waits for the other ranks. After its first barrier, every rank has started its last sends
// and receives. A barrier reaches most ranks by way of others and can overtake a message, so each rank
// then drains its connections, and a second barrier waits for all to have done so.
func (j *Job) finish() error {
	j.driver.Lock()
	defer j.driver.Unlock()
	// The barriers have a group of their own, so that they work after the job's group has failed.
	last := coll.Group{Space: msg.ClosingSpace, Peers: j.members.Peers, Rank: j.Rank(), Shape: j.members.Shape}
	if err := j.closingBarrier(&last); err != nil {
		return err
	}
	if j.session != nil {
		// Between the barriers, the address is free before any rank can go on to another job that meets there.
		j.driver.Unlock()
		j.session.Leave(context.Background())
		j.driver.Lock()
	}
	for _, op := range j.stack.Job.Drain() {
		// A peer that goes meanwhile fails the operations concerned, or the endpoint's Close.
		_ = j.complete(context.Background(), op, nil)
	}
	return j.closingBarrier(&last)
}

func (j *Job) closingBarrier(last *coll.Group) error {
	op := j.stack.Collectives.Start(last, &plan.Call{Method: plan.Default(plan.Barrier, last.Shape, 0)}, coll.Data{})
	request := j.request(op)
	for {
		j.driver.Push()
		unchanged := j.activity()
		unchanged.calls++ // The wait below is not the program's.
		done, err := j.await(context.Background(), request, j.driver.Now()+j.retireAfter, nil)
		if done {
			return err
		}
		if j.activity() == unchanged && !j.driver.CallerWaits() {
			j.stack.Job.Retire()
		}
	}
}

// activity changes when the program waits, polls or sends.
type activity struct{ calls, sends uint64 }

func (j *Job) activity() activity {
	s := j.messages.Stats()
	return activity{calls: j.driver.Calls(), sends: s.ShortSent + s.EagerSent + s.RendezvousSent + s.Accesses}
}

// Abort has the launcher kill every rank and exit with code, which Slurm ignores. Only
// xnic run prints the reason, so log it first. It returns only if this process is still alive
// some seconds later, or has no PMI connection. The result, which is never nil, is then the
// error for the program to end with.
//
// With no PMI connection it kills nothing: the other ranks' operations fail with ErrPeerLost and the reason.
func (j *Job) Abort(code int, reason string) error {
	err := fmt.Errorf("xnic: rank %d aborted the job with code %d: %s", j.Rank(), code, reason)
	if j.launcher != nil {
		if failed := j.launcher.Abort(code, reason); failed != nil {
			err = errors.Join(err, failed)
		} else {
			time.Sleep(launcherTimeout) // An exit now would race with the abort to set the job's status.
		}
	}
	if j.session != nil {
		j.session.Quit(context.Background(), strings.TrimPrefix(err.Error(), "xnic: "))
	}
	j.fail(err)
	j.endOnce.Do(func() { _ = j.Endpoint.Close() }) // what it has not delivered no longer matters
	return err
}

// fail ends all operations of this rank, pending and future.
func (j *Job) fail(cause error) {
	j.driver.Lock()
	defer j.driver.Unlock()
	if !j.driver.Stopped() {
		j.messages.Fail(cause)
		j.driver.Push()
	}
}
