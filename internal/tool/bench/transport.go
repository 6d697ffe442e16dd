package bench

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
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

	// setTimeout makes calls fail once limit has passed, counted from now.
	setTimeout(limit time.Duration)

	// traffic counts the datagrams since the session began.
	traffic() Traffic
}

// Traffic counts the datagrams and frames that one end sent and received, by device.
type Traffic struct {
	XDP    uint64 `json:"xdp"`
	DPDK   uint64 `json:"dpdk"`
	Kernel uint64 `json:"kernel"`
	Shared uint64 `json:"shared"` // with a peer on the same host
	Node   uint64 `json:"node"`   // with the node manager
	// Sent counts the datagrams that it sent, and Resent the repeats among them.
	Sent   uint64 `json:"sent"`
	Resent uint64 `json:"resent"`
}

// Ends holds the counters of both ends.
type Ends struct {
	Client Traffic `json:"client"`
	Server Traffic `json:"server"`
}

func (t *Traffic) add(more Traffic) { *t = summarize([]Traffic{*t, more}) }

func (t Traffic) since(before Traffic) Traffic {
	return Traffic{
		XDP: t.XDP - before.XDP, DPDK: t.DPDK - before.DPDK, Kernel: t.Kernel - before.Kernel,
		Shared: t.Shared - before.Shared, Node: t.Node - before.Node, Sent: t.Sent - before.Sent, Resent: t.Resent - before.Resent,
	}
}

func (t Traffic) String() string {
	names := []string{"shared memory", "the node manager", "AF_XDP", "DPDK", "kernel UDP"}
	var parts []string
	for i, count := range []uint64{t.Shared, t.Node, t.XDP, t.DPDK, t.Kernel} {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " by ", names[i]))
		}
	}
	return cmp.Or(strings.Join(parts, " and "), "none")
}

// mostly reports whether one of t's counts is nine tenths of them all. Setting a
// connection up may use another device than its data.
func (t Traffic) mostly(count uint64) bool {
	return 10*count > 9*(t.XDP+t.DPDK+t.Kernel+t.Shared+t.Node)
}

func (t Traffic) resentShare() float64 { return ratio(float64(t.Resent), float64(t.Sent)) }

var errStalled = errors.New("the peer stopped answering")

// A spinner is the busy wait of a baseline. A baseline counts no traffic.
type spinner struct {
	sharedCPU bool
	deadline  time.Time
	turns     uint
}

func (s *spinner) setTimeout(limit time.Duration) { s.deadline = time.Now().Add(limit) }

func (s *spinner) traffic() Traffic { return Traffic{} }

// spin reads the clock only rarely, since each reading slows the baseline.
func (s *spinner) spin() error {
	if s.sharedCPU {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	s.turns++
	if s.turns%(1<<14) == 0 && time.Now().After(s.deadline) {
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
