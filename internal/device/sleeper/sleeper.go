// Package sleeper lets a device wait for descriptors, a timer and a wake-up at once.
package sleeper

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// unwatchedSleep bounds a sleep during which the kernel refused to watch a descriptor.
const unwatchedSleep = time.Millisecond

// A Sleeper parks a goroutine, but no thread, until a descriptor is readable.
//
// It has an epoll set of its own, on which Go's poller waits. Time-outs come from a timerfd,
// because an idle Go runtime rounds its own up to a millisecond.
type Sleeper struct {
	epoll, event int
	timer        timer
	sockets      []socket
	stale        atomic.Bool // a socket has been added, or its descriptor may stand for another file now

	mu    sync.Mutex
	added []int // descriptors that the next Sleep moves to sockets

	file   *os.File // owns epoll
	poller syscall.RawConn
	ready  func(uintptr) bool // s.collect, bound once so that sleep does not allocate
	events []unix.EpollEvent  // with room for every member
	wakes  [8]byte
}

// A socket is a member of the set from a Sleep until StayAwake. It ends only one sleep each time that
// it is armed, or else every later packet would wake a thread of Go's for nothing.
type socket struct {
	fd     int
	member bool
	armed  bool
}

// New returns a sleeper that watches nothing.
func New() (*Sleeper, error) {
	s := &Sleeper{event: -1, timer: timer{fd: -1}, events: make([]unix.EpollEvent, 2)}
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
	s.timer.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return err
	}
	return errors.Join(s.control(unix.EPOLL_CTL_ADD, s.event, 0), s.control(unix.EPOLL_CTL_ADD, s.timer.fd, 0))
}

// WatchSocket has each later Sleep end also when fd is readable. Any goroutine may call it.
// fd must stay open until the last Sleep has ended.
func (s *Sleeper) WatchSocket(fd int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.added = append(s.added, fd)
	s.stale.Store(true)
}

func (s *Sleeper) takeAdded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fd := range s.added {
		s.sockets = append(s.sockets, socket{fd: fd})
		s.events = append(s.events, unix.EpollEvent{})
	}
	s.added = nil
}

// Watch is WatchSocket for a descriptor that is seldom readable, and so can stay in the set.
// It must come before the first Sleep.
func (s *Sleeper) Watch(fd int) error {
	s.events = append(s.events, unix.EpollEvent{})
	return os.NewSyscallError("epoll_ctl", s.control(unix.EPOLL_CTL_ADD, fd, 0))
}

// Sleep returns when a descriptor is readable, Wake is called or timeout passes.
func (s *Sleeper) Sleep(timeout time.Duration) {
	if timeout <= 0 {
		return
	}
	if s.stale.Load() {
		s.stale.Store(false)
		s.StayAwake()
		s.takeAdded()
	}
	for i := range s.sockets {
		armed := s.arm(&s.sockets[i])
		if !armed {
			timeout = min(timeout, unwatchedSleep)
		}
	}
	s.timer.start(timeout)
	_ = s.poller.Read(s.ready) // It cannot fail while the descriptors are open.
	s.timer.finish()
}

// WakeAfter has the present Sleep, or else the next, end within a time.
func (s *Sleeper) WakeAfter(delay time.Duration) { s.timer.shorten(delay) }

func (s *Sleeper) arm(socket *socket) (armed bool) {
	if socket.armed {
		return true
	}
	op := unix.EPOLL_CTL_ADD
	if socket.member {
		op = unix.EPOLL_CTL_MOD
	}
	socket.armed = s.control(op, socket.fd, unix.EPOLLONESHOT) == nil
	socket.member = socket.armed
	return socket.armed
}

// StayAwake takes the sockets out of the set, where they slow each arrival.
func (s *Sleeper) StayAwake() {
	for i, old := range s.sockets {
		if old.member {
			_ = s.control(unix.EPOLL_CTL_DEL, old.fd, 0) // It fails only if the file has been replaced.
		}
		s.sockets[i] = socket{fd: old.fd}
	}
}

// collect reports whether any member is ready, and uses up a pending wake. Its system call
// bypasses the scheduler, which would otherwise start its monitor thread for every ping.
func (s *Sleeper) collect(uintptr) bool {
	events := unsafe.Pointer(&s.events[0])
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.epoll), uintptr(events), uintptr(len(s.events)), 0, 0, 0)
	for i := range int(n) {
		fd := int(s.events[i].Fd)
		if fd == s.event {
			_, _ = unix.Read(s.event, s.wakes[:])
		}
		for j := range s.sockets {
			s.sockets[j].armed = s.sockets[j].armed && s.sockets[j].fd != fd
		}
	}
	return n != 0
}

// nonzero is a count for an eventfd in either byte order.
var nonzero = [8]byte{3: 1}

// Wake ends the present Sleep, or else the next.
func (s *Sleeper) Wake() { _, _ = unix.Write(s.event, nonzero[:]) }

// Rewatch is Wake for a goroutine that may have replaced the file behind a watched descriptor.
func (s *Sleeper) Rewatch() {
	s.stale.Store(true)
	s.Wake()
}

func (s *Sleeper) control(op, fd int, flags uint32) error {
	return unix.EpollCtl(s.epoll, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN | flags, Fd: int32(fd)})
}

// Close releases the descriptors.
func (s *Sleeper) Close() error {
	err := errors.Join(s.file.Close(), unix.Close(s.event), unix.Close(s.timer.fd))
	s.epoll = -1
	s.event = -1
	s.timer.fd = -1
	return err
}
