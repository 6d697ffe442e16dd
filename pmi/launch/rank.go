package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/xnic-net/xnic/pmi"
)

// A rank is a process of the job, as its agent sees it. Its exit and the end of its PMI
// connection are seen in either order, and the outcome needs both.
type rank struct {
	number int
	host   string
	group  *group   // nil until it has started
	conn   *os.File // held here so that it stays open: a rank that aborts waits for a reply

	missed []syscall.Signal // signals that came before rankStarted, when the process may have been running

	exited   bool
	status   syscall.WaitStatus
	hungUp   bool
	pmiErr   error // what Serve returned
	reported bool
}

func (r *rank) failuref(status int, format string, args ...any) *Failure {
	return failuref(status, "rank %d on host %s %s", r.number, r.host, fmt.Sprintf(format, args...))
}

// outcome returns how the rank has failed, or nil.
func (r *rank) outcome() *Failure {
	if abort, ok := errors.AsType[*pmi.AbortError](r.pmiErr); ok {
		return r.failuref(abortStatus(abort.Code), "aborted the job with code %d%s", abort.Code, quote("message", abort.Message))
	}
	switch {
	case r.status.Signaled():
		sig := r.status.Signal()
		f := r.failuref(signalStatus(sig), "%s", describeExit(r.status))
		f.External = sig != syscall.SIGABRT && sig != syscall.SIGPIPE // These two usually follow from another rank's death.
		return f
	case r.pmiErr != nil && !errors.Is(r.pmiErr, pmi.ErrUnused) && !errors.Is(r.pmiErr, pmi.ErrNoFinalize):
		return r.failuref(max(r.status.ExitStatus(), statusFailed), "broke the PMI protocol: %v", r.pmiErr)
	case r.status.ExitStatus() != 0:
		return r.failuref(r.status.ExitStatus(), "%s", describeExit(r.status))
	case errors.Is(r.pmiErr, pmi.ErrNoFinalize):
		return r.failuref(statusFailed, "%s without finalizing: it must call Job.Close or MPI_Finalize", r.departure())
	}
	return nil
}

func (r *rank) departure() string {
	if r.exited {
		return "exited"
	}
	return "left PMI"
}

func (a *agent) rankStarted(r *rank, g *group, conn *os.File) {
	r.group = g
	r.conn = conn
	a.busy += 2 // for its outcome, and for its output
	for _, sig := range r.missed {
		r.signal(sig)
	}
}

func (a *agent) rankExited(r *rank, status syscall.WaitStatus) {
	r.exited = true
	r.status = status
	switch {
	case r.reported && status != 0: // It left PMI long ago, and has failed since.
		a.failed(r.outcome())
	case r.hungUp || status.Signaled():
		a.reportOutcome(r)
	}
}

func (a *agent) rankHungUp(r *rank, err error) {
	r.hungUp = true
	r.pmiErr = err
	if _, aborted := errors.AsType[*pmi.AbortError](err); aborted || r.exited {
		a.reportOutcome(r)
		return
	}
	// It is probably about to exit, and its status will say more.
	a.after(linger, func() { a.reportOutcome(r) })
}

func (a *agent) reportOutcome(r *rank) {
	if r.reported {
		return
	}
	r.reported = true
	a.busy--
	if f := r.outcome(); f != nil {
		a.failed(f)
		return
	}
	a.node.departed(r.failuref(statusFailed, "%s while other ranks wait for it in a barrier", r.departure()))
}

func (a *agent) signalRanks(sig syscall.Signal) {
	for _, r := range a.ranks {
		r.signal(sig)
	}
}

func (r *rank) signal(sig syscall.Signal) {
	switch {
	case r.group != nil && sig == syscall.SIGKILL:
		r.group.kill()
	case r.group != nil:
		r.group.signal(sig)
	case !slices.Contains(r.missed, sig):
		r.missed = append(r.missed, sig)
	}
}
