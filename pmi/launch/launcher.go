package launch

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/xnic-net/xnic/pmi"
)

const (
	// flatLogins is how many logins a flat launch has under way at once.
	flatLogins = 64

	// blameDelay is how long the launcher listens after a failure before it ends the job.
	// The report of a killed rank may arrive after those of the ranks that failed because of it.
	blameDelay = 100 * time.Millisecond

	// stallTimeout is how long, beyond the grace, an ending job may go without any output
	// before the launcher stops waiting for the hosts and for the output's reader.
	stallTimeout = 2 * time.Second

	// echoWindow is how long after the first signal a further one counts as the same request.
	// timeout(1) signals its command and then its process group, and a closing terminal
	// brings SIGHUP from both the shell and the kernel.
	echoWindow = 200 * time.Millisecond
)

type launcher struct {
	*node
	console *console

	failure   *Failure
	departure *Failure  // applies as soon as a rank waits in a barrier
	signalled time.Time // when the first signal came that ends the job
	stalled   time.Duration
	gaveUp    bool

	sawOpenMPI atomic.Bool // written by emit
}

// Run runs a job to its end. Once the launch has begun, any error is a [*Failure].
// The end of ctx ends the job as SIGTERM does.
//
// If a job fails and nobody reads its output, Run gives up on that output, and leaves
// a write to Stdout or Stderr pending.
func Run(ctx context.Context, cfg Config) (Report, error) {
	j, sites, err := cfg.plan()
	if err != nil {
		return Report{}, err
	}
	running, finish := context.WithCancel(context.WithoutCancel(ctx))
	defer finish()
	l := &launcher{console: newConsole(cfg.Stdout, cfg.Stderr)}
	l.node = newNode(running, j, HostReport{}, l, subtrees(sites, cfg.Flat))
	if cfg.Flat {
		l.maxLogins = flatLogins
	}
	for _, line := range j.warnings {
		l.emit(kindStderr, []byte(line))
	}
	go l.watch(ctx, cfg.Signals, cfg.Timeout)
	go l.forwardInput(cfg.Stdin)
	l.startChildren()
	l.loop(func() bool { return l.busy == 0 || l.gaveUp }, l.heartbeat)

	report := summarize(len(j.Mapping), l.position.Connections, l.reports)
	report.StdoutMidLine = l.console.midLine[kindStdout].Load()
	report.StderrMidLine = l.console.midLine[kindStderr].Load()
	interrupted := l.failure != nil && l.failure.Signal != 0
	if l.sawOpenMPI.Load() && !interrupted {
		return report, j.openMPIFailure("the program", &cfg, sites)
	}
	if l.failure != nil {
		return report, l.failure
	}
	return report, nil
}

// watch posts what ends or disturbs the job from outside.
func (l *launcher) watch(caller context.Context, signals <-chan os.Signal, limit time.Duration) {
	if limit > 0 {
		timeUp := failuref(statusTimeout, "the job reached its time limit of %v", limit)
		timeUp.TimedOut = true
		defer l.after(limit, func() { l.end(timeUp, syscall.SIGTERM) }).Stop()
	}
	defer context.AfterFunc(caller, func() {
		cancelled := failuref(signalStatus(syscall.SIGTERM), "the job was ended: %v", context.Cause(caller))
		l.post(func() { l.end(cancelled, syscall.SIGTERM) })
	})()
	for {
		select {
		case <-l.ctx.Done():
			return
		case received, open := <-signals:
			if !open {
				signals = nil
			} else if sig, ok := received.(syscall.Signal); ok {
				l.post(func() { l.signal(sig) })
			}
		}
	}
}

func (l *launcher) signal(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2:
		l.signalRanks(sig)
	case sig == syscall.SIGTSTP:
		l.suspend()
	case l.signalled.IsZero():
		l.signalled = time.Now()
		l.end(interruptedf(sig, "the job was interrupted by %s", signalName(sig)), sig)
	case time.Since(l.signalled) > echoWindow:
		l.stopChildren(syscall.SIGKILL)
		l.after(linger, func() { l.gaveUp = true })
	}
}

func (l *launcher) signalRanks(sig syscall.Signal) {
	l.broadcast(frame{kind: kindSignal, body: []byte{byte(sig)}})
}

// suspend stops the ranks, and then this process, once the agents know not to take that
// for its death.
func (l *launcher) suspend() {
	l.signalRanks(syscall.SIGTSTP)
	l.broadcast(frame{kind: kindPause})
	deadline := time.Now().Add(linger)
	for _, c := range l.children {
		if c.state == childUp {
			await(c.link.flush(), time.Until(deadline))
		}
	}
	// Sent to this very thread, the signal takes effect before the call returns.
	runtime.LockOSThread()
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTOP)
	runtime.UnlockOSThread()
	l.broadcast(frame{kind: kindResume})
	l.signalRanks(syscall.SIGCONT)
}

// end tells every rank to go. The first reason stands.
func (l *launcher) end(reason *Failure, sig syscall.Signal) {
	if l.failure == nil {
		l.failure = reason
	}
	if !l.stopping {
		l.stopChildren(sig)
	}
}

func (l *launcher) heartbeat() {
	if l.console.wrote.Swap(false) || !l.stopping {
		l.stalled = 0
		return
	}
	l.stalled += l.job.tick()
	if l.stalled > l.job.Grace+stallTimeout {
		l.gaveUp = true
		l.failure.Message += "\nSome output may be missing: a host did not finish, or the output was not read."
	}
}

func (l *launcher) failed(f *Failure) {
	switch {
	case l.failure == nil:
		l.failure = f
		l.after(blameDelay, func() { l.end(f, syscall.SIGTERM) })
	case f.External && !l.failure.External && !l.stopping:
		l.failure = f
	}
}

func (l *launcher) departed(f *Failure) {
	l.departure = f
	if l.barrier.entered {
		l.failed(f)
	}
}

func (l *launcher) waiting() {
	if l.departure != nil {
		l.failed(l.departure)
	}
}

func (l *launcher) fenced(puts []pmi.Pair) { l.release(barrierFrames(puts)) }

// emit goes on taking output after an error, so that the hosts can finish.
func (l *launcher) emit(stream kind, chunk []byte) bool {
	if l.job.openMPISign != nil && bytes.Contains(chunk, l.job.openMPISign) {
		l.sawOpenMPI.Store(true)
	}
	if err := l.console.write(stream, chunk); err != nil {
		f := failuref(statusFailed, "cannot deliver the job's output: %v", err)
		if errors.Is(err, syscall.EPIPE) {
			f = interruptedf(syscall.SIGPIPE, "%s", f.Message)
		}
		l.post(func() { l.end(f, syscall.SIGTERM) })
	}
	return true
}
