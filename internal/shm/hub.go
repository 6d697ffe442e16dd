// Package shm joins processes on one host by rings in shared memory.
//
// A Conn is two rings in an anonymous memory file, and the Unix socket that passed the file.
// The socket is the doorbell of an end that sleeps, and tells it when the other end has
// gone. So nothing is left behind, however a process ends.
package shm

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// socketInterval spaces the system calls that check the sockets while the owner polls.
	socketInterval = 500 * time.Microsecond
	// A connection that has been idle for idleTimeout is no longer polled. Its doorbell tells of the next frame.
	idleTimeout = 500 * time.Millisecond
	spinPolls   = 512
	// inlinePolls outlasts a round trip between cores that share no cache.
	inlinePolls = 4096
)

// A Hub polls the connections and sockets of one endpoint or manager. It is for one goroutine at a time.
//
// Its owner repeats Poll and Spin. To sleep, it calls Arm, waits for FD to be
// readable if that returned true, and calls Disarm. Other calls may come in between.
type Hub struct {
	// HoldDoorbells leaves the other ends asleep until RingDoorbells, so that they wake to more frames.
	HoldDoorbells bool
	held          []*Conn

	epoll    int
	watchers map[int32]func()
	events   [64]unix.EpollEvent

	polled []*Conn // those whose rings are polled
	closed []*Conn // those whose memory is still mapped
	armed  bool

	socketsAt, idleCheckAt time.Duration
}

// NewHub returns a hub with no connections.
func NewHub() (*Hub, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return &Hub{epoll: epoll, watchers: map[int32]func(){}}, nil
}

// FD returns a descriptor that is readable when a watched one is.
func (h *Hub) FD() int { return h.epoll }

// Watch has Poll call readable for as long as fd is readable, in place of any earlier
// watcher. The hub owns fd from then on, even if Watch fails.
func (h *Hub) Watch(fd int, readable func()) error {
	if h.watchers[int32(fd)] == nil {
		event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
		if err := unix.EpollCtl(h.epoll, unix.EPOLL_CTL_ADD, fd, &event); err != nil {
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
	_ = unix.EpollCtl(h.epoll, unix.EPOLL_CTL_MOD, fd, &event) // it cannot fail for a descriptor in the set
}

// Drop closes a watched descriptor.
func (h *Hub) Drop(fd int) {
	// A child between fork and exec holds a copy. A mere close would then leave the socket connected.
	_ = unix.Shutdown(fd, unix.SHUT_RDWR)
	h.DropShared(fd)
}

// DropShared closes a watched descriptor, and leaves its socket working for others who hold it.
func (h *Hub) DropShared(fd int) {
	_ = unix.EpollCtl(h.epoll, unix.EPOLL_CTL_DEL, fd, nil) // closing does not remove a socket that has a copy
	delete(h.watchers, int32(fd))
	unix.Close(fd)
}

// Polling reports whether any connection is being polled.
func (h *Hub) Polling() bool { return len(h.polled) > 0 }

// Poll hands some of the frames on each connection to its handler, and reports whether anything happened.
func (h *Hub) Poll(now time.Duration) (moved bool) {
	for i := 0; i < len(h.polled); i++ { // a handler may append to h.polled
		if c := h.polled[i]; c.needsPoll() {
			moved = c.poll() || moved
		}
	}
	if now >= h.socketsAt {
		moved = h.pollSockets(now) || moved
	}
	if len(h.closed) > 0 {
		h.unmapClosed()
	}
	return moved
}

func (h *Hub) pollSockets(now time.Duration) (moved bool) {
	h.socketsAt = now + socketInterval
	n := pollEvents(h.epoll, h.events[:])
	for _, event := range h.events[:n] {
		// If an earlier watcher has closed the descriptor and its number is in use again, the new watcher reads nothing.
		if readable := h.watchers[event.Fd]; readable != nil {
			readable()
		}
	}
	if n == len(h.events) {
		h.socketsAt = now
	}
	if now >= h.idleCheckAt {
		h.idleCheckAt = now + idleTimeout
		h.polled = slices.DeleteFunc(h.polled, (*Conn).stopPollingIfIdle)
	}
	return n > 0
}

// unmapClosed must wait until no frame of a closed connection is on loan.
func (h *Hub) unmapClosed() {
	h.polled = slices.DeleteFunc(h.polled, (*Conn).isClosed)
	for _, c := range h.closed {
		_ = unix.Munmap(c.memory) // it fails only for memory that is not mapped
	}
	h.closed = slices.Delete(h.closed, 0, len(h.closed))
}

// RingDoorbells wakes the ends whose doorbells were held. The closing of a connection has woken its other end already.
func (h *Hub) RingDoorbells() {
	for _, c := range h.held {
		c.doorbellHeld = false
		if !c.isClosed() {
			ringDoorbell(c.fd)
		}
	}
	h.held = slices.Delete(h.held, 0, len(h.held))
}

// Spin returns as soon as a connection has work for Poll, and within about a microsecond anyway.
func (h *Hub) Spin() { h.spin(spinPolls) }

// PollInline spins like Spin, for a microsecond or two at most. It then hands over up to
// maxFrames from each connection that has any.
func (h *Hub) PollInline(maxFrames int) {
	for _, c := range h.spin(inlinePolls) {
		if c.ready() {
			c.receive(min(maxFrames, turnFrames))
		}
	}
}

// spin returns the polled connections from the first that needs a poll, or nil if none does in time.
func (h *Hub) spin(limit int) []*Conn {
	for polls := 0; polls < limit; polls += len(h.polled) + 1 {
		for i, c := range h.polled {
			if c.needsPoll() {
				return h.polled[i:]
			}
		}
	}
	return nil
}

// Arm asks the other ends to ring the doorbell, and reports false if there is work already.
func (h *Hub) Arm() (idle bool) {
	h.setArmed(true)
	return !h.HasWork()
}

// HasWork reports whether a connection has frames for Poll, or room that it was waiting for.
func (h *Hub) HasWork() bool {
	return slices.ContainsFunc(h.polled, func(c *Conn) bool { return c.ready() || c.unblocked() })
}

// Disarm follows Arm, and has the next Poll check the sockets.
func (h *Hub) Disarm() {
	h.setArmed(false)
	h.socketsAt = 0
}

func (h *Hub) setArmed(armed bool) {
	h.armed = armed
	for _, c := range h.polled {
		c.in.SetAsleep(armed)
	}
}

// Close closes the watched descriptors. The connections must have been closed.
func (h *Hub) Close() {
	for fd := range h.watchers {
		h.Drop(int(fd))
	}
	h.unmapClosed()
	unix.Close(h.epoll)
}
