package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/xnic-net/xnic/pmi"
)

type agent struct {
	*node
	parent *link
	server *pmi.Server
	ranks  []*rank

	service       Service
	provision     Provision
	providerCheck providerCheck
	refusals      sync.Map // the unsupported PMI requests that have been named

	stopStarting context.CancelFunc // ranks

	released []frame // the values of the barrier that is ending
	paused   bool    // the parent is suspended
	reported int     // the weight of the failures sent up
	finished bool    // the last message is written
	err      error   // why the agent is giving up
}

// Agent is one host's part in a job. It talks to the node that started it over in and
// out, starts the hosts and ranks that it is told to, and returns when they have ended.
// If it loses that node, or ctx ends, it kills them. The process should then exit.
// service may be nil.
func Agent(ctx context.Context, in io.Reader, out io.Writer, service Service) error {
	r := bufio.NewReader(in)
	if err := greet(out); err != nil {
		return err
	}
	task, err := readAssignment(ctx, r)
	if err != nil {
		return fmt.Errorf("no job from the launcher: %w", err)
	}
	running, finish := context.WithCancel(context.WithoutCancel(ctx))
	defer finish()
	a := &agent{parent: newLink(running, out), service: service}
	a.node = newNode(running, task.Job, task.Position, a, subtrees(task.Sites[1:], false))
	a.startChildren() // Half of the subtree waits for this login, so it goes first.
	a.startRanks()
	defer a.server.Close()

	defer context.AfterFunc(ctx, func() { a.post(func() { a.giveUp(context.Cause(ctx)) }) })()
	go func() {
		err := a.parent.receive(r, func(f frame) { a.post(func() { a.giveUp(a.handleParent(f)) }) })
		a.post(func() { a.giveUp(fmt.Errorf("lost the launcher: %w", cmp.Or(err, io.EOF))) })
	}()
	a.loop(func() bool { return a.busy == 0 || a.err != nil }, a.heartbeat)
	if a.err != nil {
		a.signalRanks(syscall.SIGKILL)
	}
	// What ranks that succeed leave running, such as a daemon, is left alone.
	if a.err != nil || a.stopping || a.reported > 0 {
		killTagged(a.job.tag(a.position.Node))
	}
	if a.err != nil {
		return a.err
	}
	return a.sendReport()
}

func readAssignment(ctx context.Context, r io.Reader) (assignment, error) {
	var f frame
	read := make(chan error, 1)
	go func() {
		var err error
		f, err = readFrame(r)
		read <- err
	}()
	select {
	case <-ctx.Done():
		return assignment{}, context.Cause(ctx)
	case err := <-read:
		if err != nil {
			return assignment{}, err
		}
		return decodeAssignment(f)
	}
}

func decodeAssignment(f frame) (assignment, error) {
	if f.kind != kindAssign {
		return assignment{}, f.unexpected()
	}
	task, err := decode[assignment](f)
	if err != nil {
		return task, err
	}
	j := task.Job
	if j == nil || !j.complete() || len(task.Sites) == 0 || len(j.ranksOn(task.Position.Node)) == 0 {
		return task, errors.New("the job's description is incomplete")
	}
	return task, nil
}

func (a *agent) sendReport() error {
	a.position.Ranks = len(a.ranks)
	a.position.Connections++
	a.parent.send(encode(kindDone, append(a.reports, a.position)))
	written := a.parent.flush()
	go func() {
		select {
		case <-written:
			a.post(func() { a.finished = true })
		case <-a.ctx.Done():
		}
	}()
	a.loop(func() bool { return a.finished || a.err != nil }, a.heartbeat)
	if a.finished || errors.Is(a.err, io.EOF) { // The parent hangs up as soon as it has the report.
		return nil
	}
	return a.err
}

// giveUp does nothing for a nil error.
func (a *agent) giveUp(err error) { a.err = cmp.Or(a.err, err) }

func (a *agent) heartbeat() {
	if a.parent.heartbeat(a.job.tick()) >= a.job.HostTimeout && !a.paused {
		a.giveUp(fmt.Errorf("lost the launcher: silent for %v", a.job.HostTimeout))
	}
}

func (a *agent) handleParent(f frame) error {
	switch f.kind {
	case kindPuts:
		a.released = append(a.released, f)
	case kindBarrier:
		return a.leaveBarrier(f)
	case kindSignal:
		a.broadcast(f)
		a.signalRanks(syscall.Signal(f.body[0]))
	case kindStop:
		a.stop(syscall.Signal(f.body[0]))
	case kindPause, kindResume:
		a.paused = f.kind == kindPause
	default:
		return f.unexpected()
	}
	return nil
}

func (a *agent) leaveBarrier(last frame) error {
	frames := a.released
	a.released = nil
	a.release(append(frames, last))
	var puts []pmi.Pair
	for _, f := range frames {
		if err := deliver(f, func(batch []pmi.Pair) { puts = append(puts, batch...) }); err != nil {
			return err
		}
	}
	a.server.Release(puts)
	return nil
}

func (a *agent) stop(sig syscall.Signal) {
	a.stopChildren(sig)
	a.stopStarting()
	a.signalRanks(sig)
	a.signalRanks(syscall.SIGCONT) // A stopped rank could not act on it.
	a.after(a.job.Grace, func() { a.signalRanks(syscall.SIGKILL) })
}

// failed sends up only what could change the launcher's outcome: the subtree's first
// failure, and its first external one.
func (a *agent) failed(f *Failure) {
	weight := 1
	if f.External {
		weight = 2
	}
	if weight > a.reported && !a.stopping {
		a.reported = weight
		a.parent.send(encode(kindFailure, f))
	}
}

func (a *agent) departed(f *Failure)    { a.parent.send(encode(kindDeparted, f)) }
func (a *agent) waiting()               { a.parent.send(frame{kind: kindWaiting}) }
func (a *agent) fenced(puts []pmi.Pair) { a.parent.send(barrierFrames(puts)...) }

func (a *agent) emit(stream kind, chunk []byte) bool { return a.parent.write(stream, chunk) }
