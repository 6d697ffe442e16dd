package xdp

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	busyPollMicroseconds = 20 // a call that must not wait polls once, whatever this is
	busyPollBudget       = 64 // frames a call, as for a driver's own poll
)

// BusyPoll reports whether preferred busy polling is in effect, and if not, why.
//
// The driver then runs inside Receive, Spin and Flush instead of after an interrupt,
// so they make a system call whenever they find nothing. Interrupts stay off only if
// the interface's napi_defer_hard_irqs and gro_flush_timeout are set, and while the
// caller pauses, the queue's traffic waits for that timeout. Older kernels name the
// driver's poll loop only with the first frame, so ask again after one has come.
func (s *Socket) BusyPoll() (on bool, whyNot string) {
	if s.whyNoBusyPoll != "" {
		return false, s.whyNoBusyPoll
	}
	id, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_INCOMING_NAPI_ID)
	s.busyPoll = err == nil && id != 0
	if !s.busyPoll {
		return false, "the driver has not tied the queue to a poll loop (it has no NAPI id)"
	}
	return true, ""
}

// preferBusyPoll leaves the socket working by interrupts if the kernel refuses.
func (s *Socket) preferBusyPoll() {
	// SO_BUSY_POLL turns it on, so it comes last.
	for _, option := range [][2]int{
		{unix.SO_PREFER_BUSY_POLL, 1},
		{unix.SO_BUSY_POLL_BUDGET, busyPollBudget},
		{unix.SO_BUSY_POLL, busyPollMicroseconds},
	} {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, option[0], option[1]); err != nil {
			s.whyNoBusyPoll = fmt.Sprintf("the kernel refused: %v; it takes CAP_NET_ADMIN and CONFIG_NET_RX_BUSY_POLL", err)
			return
		}
	}
	s.whyNoBusyPoll = ""
	s.BusyPoll()
}
