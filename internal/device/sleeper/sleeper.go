// Package sleeper lets a device wait for descriptors, a timer and a wake-up at once.
package sleeper

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// unwatchedSleep bounds a sleep during which the kernel refused to watch a descriptor.
const unwatchedSleep = time.Millisecond

// A Sleeper parks a goroutine, but no thread, until a descriptor is readable.
//
// It has an epoll set of its own, on which Go's poller waits. The watched descriptors
// are members only during a sleep. Time-outs come from a timerfd, because an idle Go
// runtime rounds its own up to a millisecond.
type Sleeper struct {
	epoll, event, timer int
	watched             []int

	file   *os.File // owns epoll
	poller syscall.RawConn
	ready  func(uintptr) bool // s.collect, bound once so that sleep does not allocate
	events []unix.EpollEvent  // with room for every member
	wakes  [8]byte
}

// New returns a sleeper that watches nothing.
func New() (*Sleeper, error) {
	s := &Sleeper{event: -1, timer: -1, events: make([]unix.EpollEvent, 2)}
	s.ready = s.collect
	if err := s.open(); err != nil {
		s.Close()
		return nil, os.NewSyscallError("set up epoll", err)
	}
	return s, nil
}

func (s *Sleeper) open() (err error) {
	s.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	// os.NewFile hands only non-blocking descriptors to the poller.
	err = unix.SetNonblock(s.epoll, true)
	s.file = os.NewFile(uintptr(s.epoll), "epoll")
	if err != nil {
		return err
	}
	s.poller, err = s.file.SyscallConn()
	if err != nil {
		return err
	}
	s.event, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	s.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return err
	}
	return errors.Join(s.control(unix.EPOLL_CTL_ADD, s.event), s.control(unix.EPOLL_CTL_ADD, s.timer))
}

// WatchSocket has each Sleep end also when fd is readable. It must not be called during one,
// and fd must stay open until the last has ended.
func (s *Sleeper) WatchSocket(fd int) {
	s.watched = append(s.watched, fd)
	s.events = append(s.events, unix.EpollEvent{})
}

// Watch is WatchSocket for a descriptor that is seldom readable, and so can stay in the set.
func (s *Sleeper) Watch(fd int) error {
	s.events = append(s.events, unix.EpollEvent{})
	return os.NewSyscallError("epoll_ctl", s.control(unix.EPOLL_CTL_ADD, fd))
}

// Sleep returns when a descriptor is readable, Wake is called or timeout passes.
func (s *Sleeper) Sleep(timeout time.Duration) {
	if timeout <= 0 {
		return
	}
	for _, fd := range s.watched {
		if s.control(unix.EPOLL_CTL_ADD, fd) != nil {
			timeout = min(timeout, unwatchedSleep)
		}
	}
	// Nothing below can fail while the descriptors are open.
	s.setTimer(timeout)
	_ = s.poller.Read(s.ready)
	s.setTimer(0)
	for _, fd := range s.watched {
		_ = s.control(unix.EPOLL_CTL_DEL, fd)
	}
}

// collect reports whether any member is ready, and uses up a pending wake.
func (s *Sleeper) collect(uintptr) bool {
	n, _ := unix.EpollWait(s.epoll, s.events, 0)
	for i := range n {
		if int(s.events[i].Fd) == s.event {
			_, _ = unix.Read(s.event, s.wakes[:])
		}
	}
	return n != 0
}

// nonzero is a count for an eventfd in either byte order.
var nonzero = [8]byte{3: 1}

// Wake ends the present Sleep, or else the next.
func (s *Sleeper) Wake() { _, _ = unix.Write(s.event, nonzero[:]) }

// setTimer forgets any past expiry. Zero stops the timer.
func (s *Sleeper) setTimer(d time.Duration) {
	_ = unix.TimerfdSettime(s.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
}

func (s *Sleeper) control(op, fd int) error {
	return unix.EpollCtl(s.epoll, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

// Close releases the descriptors.
func (s *Sleeper) Close() error {
	err := errors.Join(s.file.Close(), unix.Close(s.event), unix.Close(s.timer))
	s.epoll = -1
	s.event = -1
	s.timer = -1
	return err
}
