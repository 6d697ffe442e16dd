package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A group is a process and its descendants, which cannot outlive this process.
//
// Pdeathsig would reach only the leader. So the group has a pipe, of which
// only this process holds the ends. Each end asks the kernel to send SIGKILL to the
// group, in place of SIGIO, when the other closes, as it does even after kill -9.
type group struct {
	leader   *exec.Cmd
	killPipe [2]*os.File
	reaped   atomic.Bool
	killed   atomic.Bool
}

// startGroup starts cmd, which must ask for a process group or session of its own.
func startGroup(cmd *exec.Cmd) (*group, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	g := &group{leader: cmd, killPipe: [2]*os.File{r, w}}
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if err := errors.Join(killOnHangUp(r, cmd.Process.Pid), killOnHangUp(w, cmd.Process.Pid)); err != nil {
		g.signal(syscall.SIGKILL)
		g.wait()
		g.kill()
		return nil, fmt.Errorf("have the process end with this one: %w", err)
	}
	return g, nil
}

func killOnHangUp(end *os.File, pgid int) error {
	for _, set := range [][2]int{{unix.F_SETOWN, -pgid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(end.Fd(), set[0], set[1]); err != nil {
			return err
		}
	}
	return nil
}

// signal does nothing once the leader is gone, when its number may be another's.
func (g *group) signal(sig syscall.Signal) {
	if !g.reaped.Load() {
		_ = syscall.Kill(-g.leader.Process.Pid, sig) // It may just have ended.
	}
}

// kill may be called at any time and again: the pipe names the group itself, not
// its number.
func (g *group) kill() {
	closeAll(g.killPipe[:]...)
	g.killed.Store(true)
}

// awaitRest waits until the leader's descendants have ended or been killed. They are
// not our children, so no event tells of their end.
func (g *group) awaitRest() {
	for !g.killed.Load() && syscall.Kill(-g.leader.Process.Pid, 0) == nil {
		time.Sleep(10 * time.Millisecond)
	}
}

// wait waits for the leader.
func (g *group) wait() syscall.WaitStatus {
	_ = g.leader.Wait() // The status says it all.
	g.reaped.Store(true)
	if g.leader.ProcessState == nil {
		return statusFailed << 8
	}
	return g.leader.ProcessState.Sys().(syscall.WaitStatus)
}
