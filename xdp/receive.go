package xdp

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const cacheLine = 64

// lazyBatch is how many slots the receive side lets gather before it tells the
// kernel. Most frames then cost no atomic store between arrival and answer.
const lazyBatch = 32

// Receive fills frames with what has arrived, and returns how many that is.
// The caller holds each until it calls Release or Send.
func (s *Socket) Receive(frames []Frame) int {
	if s.err != nil {
		return 0
	}
	if s.rx.Unreleased() >= lazyBatch {
		s.rx.Release()
	}
	if s.fill.Unpublished() >= lazyBatch {
		s.fill.Publish()
	}
	n := 0
	for n < len(frames) {
		desc := s.rx.Next()
		if desc == nil {
			break
		}
		if f, ok := s.accept(*desc); ok {
			frames[n] = f
			n++
		}
	}
	if n == 0 {
		s.idle()
	} else if s.stats.Received == uint64(n) {
		s.BusyPoll() // the first frame may have brought the NAPI id
	}
	return n
}

// Room returns how many more frames may arrive before a card in zero-copy mode runs short
// of buffers for the queue's other traffic. Frames that the caller holds count against it.
func (s *Socket) Room() int {
	if s.err != nil {
		return 0
	}
	return max(ZeroCopyBacklog-s.borrowed-s.rx.Unread(), 0)
}

// Spin looks at the ring up to polls times, and returns once Receive may have a frame.
//
// The kernel writes a frame, then its descriptor, then the ring's index, and each
// costs the reader a miss to the writer's cache. Frames mostly come back in the order
// of the fill ring, so Spin also reads where the next should land: by the time that
// the index moves, the other misses are over. What it reads there is never used.
func (s *Socket) Spin(polls int) {
	if s.err != nil {
		return
	}
	if s.busyPoll { // nothing arrives but during a call
		s.idle()
		return
	}
	desc, position := s.rx.Upcoming()
	next := min(s.umem.chunk(uint32(s.fill.Written(position))), s.umem.receiveFrames)
	frame := (*[2 * cacheLine]byte)(s.umem.frames[s.umem.addr(next)+unix.XDP_PACKET_HEADROOM:])
	var sum byte
	for ; polls > 0 && !s.rx.Ready(); polls-- {
		sum += frame[0] + frame[cacheLine] + byte(desc.Len)
	}
	s.touched = sum + frame[0] + frame[cacheLine]
}

// accept passes a frame from the kernel to the caller.
func (s *Socket) accept(desc unix.XDPDesc) (Frame, bool) {
	if !s.umem.owns(kernelReceiving, desc.Addr) {
		s.stats.Invalid++
		return Frame{}, false
	}
	s.borrowed++
	f := Frame{addr: uint32(desc.Addr), size: desc.Len}
	if f.size == 0 || f.size > s.umem.room(f.addr) {
		s.stats.Invalid++
		s.recycle(s.umem.chunk(f.addr))
		return Frame{}, false
	}
	s.umem.owners[s.umem.chunk(f.addr)] = caller
	s.stats.Received++
	return f, true
}

// idle does what must not be put off when the caller may be about to sleep.
func (s *Socket) idle() {
	s.rx.Release() // or poll would go on reporting frames
	if s.busyPoll || needsWakeup(s.fill.Flags()) {
		s.fill.Publish()
		s.kernel.wake()
	}
}

// Wait blocks until Receive may have a frame, or timeout has passed.
// It returns what Check does.
func (s *Socket) Wait(timeout time.Duration) error {
	if s.err != nil {
		return s.err
	}
	s.fill.Publish()
	s.idle()
	limit := unix.NsecToTimespec(max(timeout, 0).Nanoseconds())
	_, err := unix.Ppoll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}, &limit, nil)
	if err != nil && !errors.Is(err, unix.EINTR) {
		return fmt.Errorf("xdp: wait for frames: %w", err)
	}
	return s.Check()
}
