// Package shm joins processes on one host by rings in shared memory.
//
// A line is two rings in a memory file that has no name, and the Unix socket that
// passed it. The socket wakes an end that sleeps, and tells it when the other has
// gone. So nothing is left behind, however a process ends.
package shm

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// checkGap spaces the system calls that look at the sockets, while nobody sleeps.
	checkGap = 500 * time.Microsecond
	// A line that has been idle for coolAfter is no longer polled: its socket tells of the next frame.
	coolAfter = 500 * time.Millisecond
	spinPolls = 512
	// glancePolls outlasts a round trip between cores that share no cache.
	glancePolls = 4096
)

// A Hub polls the lines and sockets of one engine. It is for one goroutine at a time.
//
// Its owner repeats Poll and Spin. To sleep, it calls Doze, waits for FD to be
// readable if that returned true, and calls Rouse. Other calls may come in between.
type Hub struct {
	epoll    int
	watchers map[int32]func()
	events   [64]unix.EpollEvent

	hot    []*Conn
	closed []*Conn // whose memory is still mapped
	dozing bool

	checkAt, coolAt time.Duration
}

// NewHub returns a hub with no lines.
func NewHub() (*Hub, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return &Hub{epoll: epoll, watchers: map[int32]func(){}}, nil
}

// FD returns a descriptor that is readable when a watched one is.
func (h *Hub) FD() int { return h.epoll }

// Watch has Poll call readable for as long as fd is. It takes the place of an earlier
// watcher. The hub owns fd from then on, even if Watch fails.
func (h *Hub) Watch(fd int, readable func()) error {
	if h.watchers[int32(fd)] == nil {
		if err := unix.EpollCtl(h.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}); err != nil {
			unix.Close(fd)
			return os.NewSyscallError("epoll_ctl", err)
		}
	}
	h.watchers[int32(fd)] = readable
	return nil
}

// Ignore stops or resumes the calls for a watched descriptor.
func (h *Hub) Ignore(fd int, ignored bool) {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	if ignored {
		event.Events = 0
	}
	_ = unix.EpollCtl(h.epoll, unix.EPOLL_CTL_MOD, fd, &event) // it is in the set
}

// Drop closes a watched descriptor.
func (h *Hub) Drop(fd int) {
	// A child between fork and exec would keep it in the set, and the peer from noticing.
	_ = unix.EpollCtl(h.epoll, unix.EPOLL_CTL_DEL, fd, nil)
	_ = unix.Shutdown(fd, unix.SHUT_RDWR)
	delete(h.watchers, int32(fd))
	unix.Close(fd)
}

// Hot reports whether any line is being polled.
func (h *Hub) Hot() bool { return len(h.hot) > 0 }

// Poll hands some of what has arrived on each line to its user, and reports whether there was any.
func (h *Hub) Poll(now time.Duration) (moved bool) {
	for i := 0; i < len(h.hot); i++ {
		if l := h.hot[i]; l.ready() || l.blocked {
			moved = l.poll() || moved
		}
	}
	if now >= h.checkAt {
		moved = h.check(now) || moved
	}
	if len(h.closed) > 0 {
		h.reap()
	}
	return moved
}

func (h *Hub) check(now time.Duration) (moved bool) {
	h.checkAt = now + checkGap
	n := pollEvents(h.epoll, h.events[:])
	for _, event := range h.events[:n] {
		// A descriptor that was closed and opened again meanwhile finds nothing to read.
		if readable := h.watchers[event.Fd]; readable != nil {
			readable()
		}
	}
	if n == len(h.events) {
		h.checkAt = now
	}
	if now >= h.coolAt {
		h.coolAt = now + coolAfter
		h.hot = slices.DeleteFunc(h.hot, (*Conn).cool)
	}
	return n > 0
}

// reap unmaps closed lines, now that no frame of theirs is on loan.
func (h *Hub) reap() {
	h.hot = slices.DeleteFunc(h.hot, func(l *Conn) bool { return l.fd < 0 })
	for _, l := range h.closed {
		_ = unix.Munmap(l.memory) // it fails only for memory that is not mapped
	}
	h.closed = slices.Delete(h.closed, 0, len(h.closed))
}

// Spin returns as soon as a line has a frame, and within a microsecond or so anyway.
func (h *Hub) Spin() {
	for polls := 0; polls < spinPolls; polls += len(h.hot) + 1 {
		for _, l := range h.hot {
			if l.ready() || l.blocked {
				return
			}
		}
	}
}

// PollInline spins until a line has a frame, for a microsecond or two at most. It then hands over one
// frame from each line that has any. A line that waits for room ends it too, since only Poll sees to that.
func (h *Hub) PollInline() {
	for polls, over := 0, false; polls < glancePolls && !over; polls += len(h.hot) + 1 {
		for _, l := range h.hot {
			if l.ready() || l.blocked {
				l.receive(1)
				over = true
			}
		}
	}
}

// Arm asks the other ends to wake us, and reports false if there is work already.
func (h *Hub) Arm() (idle bool) {
	h.dozing = true
	for _, l := range h.hot {
		l.in.SetAsleep(true)
	}
	return !slices.ContainsFunc(h.hot, (*Conn).hasWork)
}

// Disarm follows Doze.
func (h *Hub) Disarm() {
	h.dozing, h.checkAt = false, 0
	for _, l := range h.hot {
		l.in.SetAsleep(false)
	}
}

// Close closes the watched descriptors. The lines must have been closed.
func (h *Hub) Close() {
	for fd := range h.watchers {
		h.Drop(int(fd))
	}
	h.reap()
	unix.Close(h.epoll)
}
