package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// rankVariable makes the test's program a rank, and says of which kind.
const rankVariable = "XNIC_TEST_RANK"

// A testimony is what a rank prints once it has heard from all others.
type testimony struct {
	Info  xnic.Info
	Stats xnic.Stats
	Agent int
}

func beRank(kind string) error {
	if kind == "stranger" {
		if err := syscall.Setuid(nobody); err != nil {
			return err
		}
	}
	ctx := context.Background()
	job, err := xnic.Join(ctx, xnic.Config{})
	for step := 1; err == nil && step < job.Size(); step++ {
		err = job.Send(ctx, (job.Rank()+step)%job.Size(), 1, nil)
		if err == nil {
			_, err = job.Recv(ctx, (job.Rank()+job.Size()-step)%job.Size(), 1, nil)
		}
	}
	if err != nil {
		return err
	}
	err = json.NewEncoder(os.Stdout).Encode(testimony{job.Info(), job.Stats(), os.Getppid()})
	if kind == "lingering" {
		time.Sleep(time.Hour)
	}
	return errors.Join(err, job.Close())
}

// startJob runs four ranks on two lab hosts, and returns when all have testified.
func startJob(t *testing.T, kind string, flags ...string) (launcher *exec.Cmd, ranks [4]testimony) {
	labtest.NeedRoot(t)
	self, err := os.Executable()
	check(t, err)
	scratch := publicFolder(t)
	launcher = command(t, append(append([]string{"run", "--lab", "2", "-n", "4"}, flags...), self)...)
	launcher.Env = []string{rankVariable + "=" + kind, "TMPDIR=" + scratch}
	if slices.Contains(flags, "--lab-queues") { // only a program in native mode tells a veth's queues apart
		launcher.Env = append(launcher.Env, "XNIC_ATTACH=native")
	}
	launcher.Stderr = t.Output()
	stdout, err := launcher.StdoutPipe()
	check(t, err)
	check(t, launcher.Start())
	t.Cleanup(func() { _ = launcher.Wait(); wantEmpty(t, scratch) })
	lines := json.NewDecoder(stdout)
	for i := range ranks {
		check(t, lines.Decode(&ranks[i]))
	}
	return launcher, ranks
}

func TestRunStartsAManagerWhereRanksOutnumberQueues(t *testing.T) {
	launcher, ranks := startJob(t, "plain", "--env", "XNIC_ATTACH=native")
	check(t, launcher.Wait())
	for _, r := range ranks {
		if s := r.Stats; r.Info.Device != xnic.DeviceNode || !strings.HasPrefix(r.Info.Manager, "xdp") ||
			!strings.Contains(r.Info.Manager, "native") ||
			s.Node.Sent == 0 || s.Node.Received == 0 || s.Shared.Received == 0 {
			t.Errorf("a rank uses %v, with %+v and %+v", r.Info, s.Node, s.Shared)
		}
	}
}

func TestRanksTakeQueuesWhereThereAreEnough(t *testing.T) {
	launcher, ranks := startJob(t, "plain", "--lab-queues", "2")
	check(t, launcher.Wait())
	for _, r := range ranks {
		if r.Info.Device != xnic.DeviceXDP {
			t.Errorf("a rank uses %v", r.Info)
		}
	}
}

func TestAJobsManagerAdmitsNoOtherUser(t *testing.T) {
	launcher, ranks := startJob(t, "stranger")
	check(t, launcher.Wait())
	for _, r := range ranks {
		if r.Info.Device != xnic.DeviceUDP || !strings.Contains(r.Info.Reason, "/proc/self/fd/4: permission denied") {
			t.Errorf("a rank uses %v", r.Info)
		}
	}
}

func TestAJobsManagerDoesNotOutliveAKill(t *testing.T) {
	for _, victim := range []string{"launcher", "agent"} {
		t.Run(victim, func(t *testing.T) {
			launcher, ranks := startJob(t, "lingering")
			var managers []int
			for _, r := range ranks {
				fd, err := unix.PidfdOpen(r.Agent, 0)
				check(t, err)
				defer unix.Close(fd)
				managers = append(managers, fd)
			}
			check(t, unix.Kill(map[string]int{"launcher": launcher.Process.Pid, "agent": ranks[0].Agent}[victim], unix.SIGKILL))
			for _, fd := range managers {
				for deadline := time.Now().Add(time.Minute); ; {
					if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 1000); n > 0 {
						break
					} else if time.Now().After(deadline) {
						t.Fatal("a manager's process lives on")
					}
				}
			}
		})
	}
}

func TestAJobThatAsksForNoManagerHasNone(t *testing.T) {
	labtest.NeedRoot(t)
	// Every device has a UDP socket, and the table has a heading.
	const script = `test -S "$XNIC_JOB_NODE_SOCKET" && wc -l </proc/net/udp`
	if out := output(t, command(t, "run", "--lab", "2", "-n", "4", "/bin/sh", "-c", script), (*exec.Cmd).Run); out != "1\n1\n1\n1\n" {
		t.Errorf("the ranks printed %q", out)
	}
}
