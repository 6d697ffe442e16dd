package bench

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// A transport is one end of a contender. Both ends know the size of every message.
type transport interface {
	send(message []byte) error
	receive(message []byte) error

	// sendStream sends the window's messages so many times over, and returns
	// when the peer's receiveStream has them all.
	sendStream(window [][]byte, times int) error
	receiveStream(window [][]byte, times int) error

	// allow makes calls fail once limit has passed, counted from now.
	allow(limit time.Duration)

	// traffic counts the datagrams since the session began.
	traffic() Traffic
}

// Traffic counts the datagrams and frames that one end sent and received, by their way.
type Traffic struct {
	XDP    uint64 `json:"xdp"`
	DPDK   uint64 `json:"dpdk"`
	Kernel uint64 `json:"kernel"`
	Shared uint64 `json:"shared"` // with a neighbour, in shared memory
	Node   uint64 `json:"node"`   // with the node manager
	// Sent counts the datagrams that it sent, and Resent the repeats among them.
	Sent   uint64 `json:"sent"`
	Resent uint64 `json:"resent"`
}

func (t *Traffic) add(more Traffic) {
	*t = Traffic{
		t.XDP + more.XDP, t.DPDK + more.DPDK, t.Kernel + more.Kernel, t.Shared + more.Shared, t.Node + more.Node,
		t.Sent + more.Sent, t.Resent + more.Resent,
	}
}

func (t Traffic) since(before Traffic) Traffic {
	return Traffic{
		t.XDP - before.XDP, t.DPDK - before.DPDK, t.Kernel - before.Kernel, t.Shared - before.Shared, t.Node - before.Node,
		t.Sent - before.Sent, t.Resent - before.Resent,
	}
}

// mostly reports whether one of t's counts is nine tenths of them all. Setting a
// connection up may take another way than its data.
func (t Traffic) mostly(count uint64) bool {
	return 10*count > 9*(t.XDP+t.DPDK+t.Kernel+t.Shared+t.Node)
}

func (t Traffic) resentShare() float64 { return ratio(float64(t.Resent), float64(t.Sent)) }

var errStalled = errors.New("the peer stopped answering")

// A spinner is what a baseline does when it finds nothing to do.
type spinner struct {
	sharedCPU bool
	deadline  time.Time
	turns     uint
}

func (s *spinner) allow(limit time.Duration) { s.deadline = time.Now().Add(limit) }

// spin seldom reads the clock, which would slow the baseline.
func (s *spinner) spin() error {
	if s.sharedCPU {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	if s.turns++; s.turns%(1<<14) == 0 && time.Now().After(s.deadline) {
		return errStalled
	}
	return nil
}

// each calls f for the window's messages, so many times over.
func each(window [][]byte, times int, f func([]byte) error) error {
	for range times {
		for _, message := range window {
			if err := f(message); err != nil {
				return err
			}
		}
	}
	return nil
}
