package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/pmi/launch"
)

// A Job is the manager that an agent keeps for the ranks on its host. It is only a
// socket until one of them connects. It lives in the agent's process, and so cannot
// outlast that. The zero value is ready.
type Job struct {
	stop    context.CancelFunc
	running sync.WaitGroup
	err     error
}

// Provide is a launch.Service.
func (j *Job) Provide(ranks int, getenv func(string) string) launch.Provision {
	none := launch.Provision{Env: []string{node.JobVariable + "="}} // not that of an outer job
	if device := getenv("XNIC_DEVICE"); ranks < 2 && device != "node" {
		return none
	}
	listener, handle, err := listenUnnamed()
	if err != nil {
		return none // the ranks do without, and their Info says so
	}
	var ctx context.Context
	ctx, j.stop = context.WithCancel(context.Background())
	j.running.Go(func() {
		if awaitClient(ctx, listener) {
			j.err = Run(ctx, Config{Listener: listener, Getenv: getenv})
		}
	})
	context.AfterFunc(ctx, func() { handle.Close() })
	return launch.Provision{Env: []string{node.JobVariable + "=" + pathOf(launch.ServiceFD)}, File: handle}
}

// Close ends the manager, once it has delivered the ranks' last messages.
func (j *Job) Close() error {
	if j.stop != nil {
		j.stop()
	}
	j.running.Wait()
	return j.err
}

func pathOf(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

// listenUnnamed makes a socket that only this user can connect to, and only by the
// path of handle. An abstract name would be open to every user, and a file would
// outlast kill -9.
func listenUnnamed() (listener, handle *os.File, err error) {
	dir, err := os.MkdirTemp("", "xnic-node")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	folder, err := os.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	defer folder.Close()
	path := pathOf(int(folder.Fd())) + "/socket" // TMPDIR may be longer than a socket's address
	fd, err := shm.Listen(path)
	if err != nil {
		return nil, nil, err
	}
	err = os.Chmod(path, 0o600)
	if err == nil {
		handle, err = os.OpenFile(path, unix.O_PATH, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "the job's node socket"), handle, nil
}

// awaitClient reports whether one has connected. If ctx ends first, it closes the listener.
func awaitClient(ctx context.Context, listener *os.File) bool {
	keep := context.AfterFunc(ctx, func() { listener.Close() })
	if raw, err := listener.SyscallConn(); err == nil {
		// Should waiting fail, the manager only starts sooner than it need.
		_ = raw.Read(func(fd uintptr) bool {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n > 0 || err != nil
		})
	}
	return keep()
}
