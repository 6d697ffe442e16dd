//go:build linux && !portable

package progress

import (
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A polledFile is a descriptor on which a goroutine parks in Go's netpoller.
type polledFile struct {
	fd   int
	file *os.File
	conn syscall.RawConn
}

// newPolledFile takes over a descriptor that does not block.
func newPolledFile(fd int) polledFile {
	file := os.NewFile(uintptr(fd), "xnic")
	conn, _ := file.SyscallConn() // It fails only for a nil file.
	return polledFile{fd: fd, file: file, conn: conn}
}

// transfer reads or writes the count of a timerfd or an eventfd. It bypasses the scheduler, since it cannot block.
func (f *polledFile) transfer(call uintptr) (ok bool) {
	count := uint64(1)
	_, _, errno := unix.RawSyscall(call, uintptr(f.fd), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
	return errno == 0
}

// A timerfdAlarm is an alarm that keeps to microseconds.
type timerfdAlarm struct {
	polledFile
	rung func(uintptr) bool // It is bound once, so that wait does not allocate.
}

func newAlarm() (alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	a := &timerfdAlarm{polledFile: newPolledFile(fd)}
	a.rung = func(uintptr) bool { return a.transfer(unix.SYS_READ) }
	return a, nil
}

func (a *timerfdAlarm) set(after time.Duration) {
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}, nil) // It cannot fail.
}

func (a *timerfdAlarm) wait()  { _ = a.conn.Read(a.rung) }
func (a *timerfdAlarm) close() { _ = a.file.Close() }

// A netpollGate parks a goroutine until Go's scheduler next looks at the process's sockets. It
// does so by waiting for an eventfd that it has just signaled.
type netpollGate struct {
	mu sync.Mutex
	polledFile
	signaled bool
	signal   func(uintptr) bool
}

// pass reports false if it has not parked, because the gate is in use or there is no descriptor for it.
func (g *netpollGate) pass() bool {
	if !g.mu.TryLock() {
		return false
	}
	defer g.mu.Unlock()
	if g.file == nil && !g.open() {
		return false
	}
	g.signaled = false
	return g.conn.Read(g.signal) == nil
}

func (g *netpollGate) open() bool {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return false
	}
	g.polledFile = newPolledFile(fd)
	// The netpoller is edge-triggered, and each write is an edge. So the count need never be read.
	g.signal = func(uintptr) (done bool) {
		if g.signaled {
			return true
		}
		g.signaled = true
		return !g.transfer(unix.SYS_WRITE)
	}
	return true
}

func (g *netpollGate) close() {
	if g.file != nil {
		_ = g.file.Close()
	}
}
