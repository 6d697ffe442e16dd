package xdp

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// minFrame is Ethernet's shortest frame. Some zero-copy drivers do not pad.
	minFrame = 60
	// kickBudget is how many frames a kick sends in copy mode, unless it was raised.
	kickBudget = 32
	// stallKicks is how many futile kicks show that the queue will never send.
	stallKicks = 64
	// rekickFlushes spaces the kicks while only completions are outstanding.
	rekickFlushes = 16
)

var (
	errNotHeld = errors.New("xdp: send of a frame that the caller does not hold")
	errLength  = errors.New("xdp: send of a frame that is empty or longer than its buffer")
	errStalled = errors.New("xdp: the kernel takes no frames from this queue; pick one that `ethtool -l` lists for transmission too")
)

// Alloc returns a frame to fill and Send, with arbitrary contents. If all are in
// use it reports false, and a later Flush frees some.
func (s *Socket) Alloc() (Frame, bool) {
	top := len(s.umem.free) - 1
	if top < 0 {
		return Frame{}, false
	}
	c := s.umem.free[top]
	s.umem.free = s.umem.free[:top]
	s.umem.owners[c] = caller
	return Frame{addr: s.umem.addr(c), size: s.umem.size}, true
}

// Send queues the first n bytes of f for the next Flush, padded with zeros to
// Ethernet's minimum. Unless it fails, the caller no longer holds f.
func (s *Socket) Send(f Frame, n int) error {
	switch {
	case s.err != nil:
		return s.err
	case !s.umem.held(f):
		return errNotHeld
	case n <= 0 || max(n, minFrame) > int(s.umem.room(f.addr)):
		return errLength // older kernels would never give such a frame back
	case n < minFrame:
		clear(s.umem.frames[f.addr:][n:minFrame])
		n = minFrame
	}
	s.umem.owners[s.umem.chunk(f.addr)] = kernelSending
	*s.tx.Reserve() = unix.XDPDesc{Addr: uint64(f.addr), Len: uint32(n)}
	s.inFlight++
	s.stats.Sent++
	return nil
}

// Flush starts the transmission of what Send has queued, and takes back the frames
// that the kernel is done with. While it reports true some are outstanding, and
// may not move without another Flush.
func (s *Socket) Flush() (again bool) {
	return s.inFlight != 0 && s.flush()
}

func (s *Socket) flush() (again bool) {
	if s.err != nil {
		return false
	}
	queued := s.tx.Unpublished()
	s.tx.Publish()
	switch {
	case !s.zeroCopy:
		s.drain(queued)
	case s.busyPoll || needsWakeup(s.tx.Flags()):
		s.kickDriver()
	}
	s.reap()
	return s.inFlight != 0 && s.err == nil
}

// kickDriver is for zero-copy mode. Intel's drivers always ask for a wake-up, and each costs an
// interrupt, though they complete what they have taken without one. mlx5 may need one until
// the last completion, so the kicks then become rare but do not stop.
func (s *Socket) kickDriver() {
	s.quietFlushes++
	if s.tx.Unconsumed() > 0 || s.quietFlushes >= rekickFlushes {
		s.quietFlushes = 0
		s.judge(s.kernel.kick())
	}
}

// drain kicks until the ring is empty or the kernel stops taking frames: in copy
// mode they leave only during the system call. The ring holds at least queued.
func (s *Socket) drain(queued int) {
	if queued == 0 && s.tx.Unconsumed() == 0 {
		return
	}
	// Older kernels move their index only when the ring is empty, so the kicks are
	// rationed by what they should need, not by the progress that they show.
	for kicks := s.inFlight/kickBudget + 1; kicks > 0; {
		errno := s.kernel.kick()
		switch {
		case errno == 0:
			s.watchForStall()
			return
		case errno == unix.EAGAIN: // out of budget, or the driver is busy
			kicks--
		case errno == unix.EBUSY && s.stats.SendDropped < s.stats.Sent:
			s.stats.SendDropped++ // the frame is still completed, and the rest wait
		default:
			s.judge(errno)
			return
		}
		if s.tx.Unconsumed() == 0 {
			return
		}
	}
}

// watchForStall follows a kick that succeeded, and so should have emptied the ring.
func (s *Socket) watchForStall() {
	s.futileKicks++
	if s.tx.Unconsumed() == 0 {
		s.futileKicks = 0
	} else if s.futileKicks == stallKicks {
		s.err = errStalled
	}
}

// judge fails the socket if a later kick cannot do better than this one.
func (s *Socket) judge(errno unix.Errno) {
	switch errno {
	case 0, unix.EAGAIN, unix.EBUSY, unix.EINTR, unix.ENOBUFS, unix.ENOMEM:
	case unix.ENETDOWN: // the link is down, or the driver is resetting
	case unix.ENXIO: // removal, but Intel's drivers say the same while they reconfigure
		_ = s.Check()
	default:
		s.err = fmt.Errorf("xdp: the driver refuses to send: %w; attach an XDP program in native mode, or force copy mode", errno)
	}
}

// reap frees the completed frames. They come in any order, sent or not.
func (s *Socket) reap() {
	for slot := s.completion.Next(); slot != nil; slot = s.completion.Next() {
		if addr := *slot; s.umem.owns(kernelSending, addr) {
			s.inFlight--
			s.recycle(s.umem.chunk(uint32(addr)))
		} else {
			s.stats.Invalid++
		}
	}
	s.completion.Release()
}
