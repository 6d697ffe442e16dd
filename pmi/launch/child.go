package launch

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"
)

type childState int

const (
	childQueued    childState = iota
	childLoggingIn            // the shell runs, and the agent has not greeted
	childUp
	childEnded // the link is closed, though output may still be on its way
)

// A child is a subtree, as its parent sees it.
type child struct {
	sites []site // the first is the child's own
	round int
	state childState
	shell *shell
	link  *link

	assigned chan struct{} // closed once the link is open to other messages
	waited   time.Duration // for the greeting
	dropped  error         // why this side hung up
	fenced   bool          // it has entered the current barrier
}

func (c *child) name() string { return c.sites[0].Host.Name }

// logins is 1 for a child that takes a login, and 0 for one on this host.
func (c *child) logins() int { return min(c.round, 1) }

// drop hangs up, and superviseChild then reports the reason.
func (c *child) drop(reason error) {
	c.dropped = cmp.Or(c.dropped, reason)
	c.shell.hangUp()
}

// heartbeat keeps the link alive, and drops a child that has made us wait too long.
func (c *child) heartbeat(j *job) {
	switch c.state {
	case childLoggingIn:
		c.waited += j.tick()
		if c.waited > j.LaunchTimeout {
			c.drop(fmt.Errorf("no answer within %v (--launch-timeout)", j.LaunchTimeout))
		}
	case childUp:
		if c.link.heartbeat(j.tick()) >= j.HostTimeout {
			c.drop(fmt.Errorf("silent for %v (--host-timeout)", j.HostTimeout))
		}
	}
}

// superviseChild is the goroutine that follows a child from its login to its end.
func (n *node) superviseChild(c *child) {
	var relays sync.WaitGroup
	r := bufio.NewReader(&drain{pipe: c.shell.pipes[kindStdout]})
	banner, err := awaitGreeting(r)
	exitTimeout := linger
	if err == nil {
		n.post(func() { n.greeted(c) })
		for _, stream := range []kind{kindStdout, kindStderr} {
			relays.Go(func() { c.link.consume(stream, func(b []byte) bool { return n.up.emit(stream, b) }) })
		}
		err = c.link.receive(r, func(f frame) { n.post(func() { n.handleChild(c, f) }) })
		banner = nil
		exitTimeout = blameDelay / 2 // The launcher must hear of the lost host before it blames a rank that failed as a result.
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = c.shell.explainEOF(exitTimeout)
	}
	n.post(func() { n.ended(c, err, banner) })

	c.link.close()
	c.shell.pipes[kindStdin].Close()
	await(c.shell.exited, linger)
	c.shell.hangUp()
	relays.Wait()
	n.post(func() { n.busy-- })
}

// explainEOF says why the shell's output ended, if it exits soon enough to tell.
func (sh *shell) explainEOF(exitTimeout time.Duration) error {
	if !await(sh.exited, exitTimeout) {
		return errors.New("the connection closed")
	}
	return fmt.Errorf("%s %s", filepath.Base(sh.leader.Path), describeExit(sh.status))
}

// hostFailure words the loss of a child, or the failure to reach it.
func (n *node) hostFailure(c *child, cause error, banner []byte) *Failure {
	from := cmp.Or(n.position.Name, "the launcher")
	f := failuref(statusHostFailed, "cannot start host %s from %s: %v", c.name(), from, cause)
	if c.state == childUp {
		f = failuref(statusHostFailed, "lost host %s, which %s had started: %v", c.name(), from, cause)
		f.External = true
	}
	if c.shell != nil {
		f.Message += quote("stdout", string(banner[:min(len(banner), maxQuote)])) + quote("stderr", c.shell.stderr.String())
	}
	switch {
	case c.state == childUp:
	case c.shell != nil && c.shell.foundNoCommand():
		f.Message += fmt.Sprintf("\nEvery host needs xnic at %s; --agent names another path.", n.job.Agent)
	case n.position.Name != "":
		f.Message += "\nIf the hosts cannot log in to each other, use --flat."
	}
	return f
}

func (sh *shell) foundNoCommand() bool {
	select {
	case <-sh.exited:
		return sh.status.ExitStatus() == statusNotFound || sh.status.ExitStatus() == statusCannotRun
	default:
		return false
	}
}
