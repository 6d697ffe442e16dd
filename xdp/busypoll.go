package xdp

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	busyPollMicroseconds = 20 // a call that must not wait polls once, whatever this is
	busyPollBudget       = 64 // frames a call, as for a driver's own poll
)

// BusyPoll reports whether busy polling is in effect, and if not, why.
//
// The driver then runs inside Receive, Spin and Flush instead of after an interrupt,
// so they make a system call whenever they find nothing. Interrupts stay off only with
// Config.BusyPoll, and if the interface's napi_defer_hard_irqs and gro_flush_timeout are
// set. While the caller pauses, the queue's traffic then waits for that timeout. Older
// kernels name the driver's poll loop only with the first frame, so polling starts then.
func (s *Socket) BusyPoll() (on bool, whyNot string) {
	if s.whyNoBusyPoll != "" {
		return false, s.whyNoBusyPoll
	}
	s.busyPoll = s.kernel.hasNAPI()
	if !s.busyPoll {
		return false, "the driver has not tied the queue to a poll loop (it has no NAPI id)"
	}
	return true, ""
}

// startBusyPoll leaves the socket working by interrupts if the kernel refuses.
func (s *Socket) startBusyPoll(preferred bool) {
	var options [][2]int
	if preferred {
		options = append(options, [2]int{unix.SO_PREFER_BUSY_POLL, 1})
	}
	// SO_BUSY_POLL turns it on, so it comes last.
	options = append(options, [2]int{unix.SO_BUSY_POLL_BUDGET, busyPollBudget}, [2]int{unix.SO_BUSY_POLL, busyPollMicroseconds})
	for _, option := range options {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, option[0], option[1]); err != nil {
			s.whyNoBusyPoll = fmt.Sprintf("the kernel refused: %v; it takes CAP_NET_ADMIN and CONFIG_NET_RX_BUSY_POLL", err)
			return
		}
	}
	s.whyNoBusyPoll = ""
	s.BusyPoll()
}
