//go:build linux && !portable

package progress

import (
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/shm"
)

// A Hub polls shared memory. It is a concrete type because an interface call would show in the latency there.
type Hub = shm.Hub

// yieldCore lets other processes run.
func yieldCore() {
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // It cannot fail.
}

func dedicateThread(cpus []int) (undo func(), err error) { return affinity.Dedicate(cpus) }

func enterSystemCall() {
	_, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) // It cannot fail.
}
