package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
)

// A flowEnd is one end of a flow. Both methods go on until they fail or the deadline passes.
type flowEnd interface {
	sendUntil(deadline time.Time, message []byte) error
	// receiveUntil passes each message to deliver, which may change it.
	receiveUntil(deadline time.Time, size int, deliver func(message []byte) error) error
	traffic() Traffic
}

// runFlowWorker is a sender or a receiver of runFlows.
func runFlowWorker(w *worker) error {
	connect := w.connectTCPFlows
	if w.Name == Xnic {
		connect = w.connectXnicFlows
	}
	ends, err := connect()
	if err != nil {
		return err
	}
	if !w.Serve {
		w.reply(struct{}{})
	}
	var schedule flowSchedule
	if err := w.in.Decode(&schedule); err != nil {
		return err
	}
	// The message is made from the key, so that both ends know it.
	message := bytes.Repeat(w.Key, w.Sizes[0]/len(w.Key)+1)[:w.Sizes[0]]
	if w.Serve {
		err = w.sendFlow(ends[0], schedule, message)
	} else {
		err = w.receiveFlows(ends, schedule, message)
	}
	if err == nil {
		// Leaving would fail a peer that has yet to report. The harness ends all workers together.
		_ = w.in.Decode(&schedule)
	}
	return err
}

func (w *worker) sendFlow(end flowEnd, s flowSchedule, message []byte) error {
	time.Sleep(time.Until(s.at(s.Start)))
	if err := end.sendUntil(s.at(cmp.Or(s.Stop, s.Intervals)), message); !isDeadline(err) {
		return err
	}
	w.reply(end.traffic())
	return nil
}

func (w *worker) receiveFlows(ends []flowEnd, s flowSchedule, expected []byte) error {
	goodputs := make([][]float64, len(ends))
	failures := make([]error, len(ends))
	var receivers sync.WaitGroup
	for i, end := range ends {
		receivers.Go(func() { goodputs[i], failures[i] = receiveFlow(end, s, expected) })
	}
	receivers.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	w.result.Value = goodputs
	if w.Name == Xnic {
		w.result.Traffic.Client = ends[0].traffic() // These are the counters of the whole endpoint.
	}
	w.reply(w.result)
	return nil
}

// receiveFlow returns the goodput in each interval. A message counts in the one in which it is complete.
func receiveFlow(end flowEnd, s flowSchedule, expected []byte) ([]float64, error) {
	goodput := make([]float64, s.Intervals)
	err := end.receiveUntil(s.at(s.Intervals), len(expected), func(message []byte) error {
		if !bytes.Equal(message, expected) {
			return errCorrupt
		}
		clear(message)
		if i := int(time.Since(s.Epoch) / s.Interval); i >= 0 && i < len(goodput) {
			goodput[i] += 8 * float64(len(message)) / s.Interval.Seconds()
		}
		return nil
	})
	if !isDeadline(err) {
		return nil, err
	}
	return goodput, nil
}

func isDeadline(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// An xnicFlow keeps a number of operations in progress, and waits for them in order.
type xnicFlow struct {
	*endpointTransport
	depth int
}

func (w *worker) connectXnicFlows() ([]flowEnd, error) {
	_, err := w.connectEndpoint()
	return collect(w.sessions, func(t *endpointTransport) flowEnd { return xnicFlow{t, w.Load.Depth} }), err
}

func (f xnicFlow) sendUntil(deadline time.Time, message []byte) error {
	return f.cycle(deadline,
		func(int) xnic.Request { return f.endpoint.StartSend(f.peer, bulkTag, message) },
		func(int) error { return nil })
}

func (f xnicFlow) receiveUntil(deadline time.Time, size int, deliver func([]byte) error) error {
	buffers := slices.Collect(slices.Chunk(make([]byte, f.depth*size), size))
	return f.cycle(deadline,
		func(slot int) xnic.Request { return f.endpoint.StartRecv(f.peer, bulkTag, buffers[slot]) },
		func(slot int) error { return deliver(buffers[slot]) })
}

// cycle leaves its last operations in progress, as TCP goes on with what its socket holds.
func (f xnicFlow) cycle(deadline time.Time, start func(slot int) xnic.Request, finish func(slot int) error) error {
	requests := make([]xnic.Request, f.depth)
	for slot := range requests {
		requests[slot] = start(slot)
	}
	for slot := 0; time.Now().Before(deadline); slot = (slot + 1) % f.depth {
		if _, err := requests[slot].WaitUntil(deadline); err != nil {
			return err
		}
		if err := finish(slot); err != nil {
			return err
		}
		requests[slot] = start(slot)
	}
	return os.ErrDeadlineExceeded
}

type tcpFlow struct{ conn *net.TCPConn }

// tcpSettings make TCP ask for ECN, and let its buffers grow enough for a long path. They apply to one host of the lab.
var tcpSettings = []string{"ipv4/tcp_ecn=1", "ipv4/tcp_wmem=4096 16384 67108864", "ipv4/tcp_rmem=4096 131072 67108864"}

func (w *worker) connectTCPFlows() (ends []flowEnd, err error) {
	if w.Serve {
		conn, err := w.acceptTCPFlow()
		return []flowEnd{tcpFlow{conn}}, err
	}
	for _, addr := range w.Remotes {
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(addr))
		if err != nil {
			return nil, err
		}
		ends = append(ends, tcpFlow{conn})
	}
	return ends, nil
}

// acceptTCPFlow sets the congestion control on the listener, because a connection
// that has once had BBR goes on pacing under any other.
func (w *worker) acceptTCPFlow() (*net.TCPConn, error) {
	algorithm := congestionControl(w.Name)
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		failed := raw.Control(func(fd uintptr) {
			err = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, algorithm)
		})
		if err != nil {
			return fmt.Errorf("choose %s, which needs the module tcp_%[1]s, or leave it out of --contenders: %w", algorithm, err)
		}
		return failed
	}}
	return acceptTCPWith(config, netip.AddrPortFrom(w.Local.Addr(), 0), w.announce)
}

// congestionControl returns the kernel's name for Cubic or BBR.
func congestionControl(c Contender) string {
	return strings.ToLower(strings.TrimPrefix(string(c), "TCP "))
}

func (f tcpFlow) sendUntil(deadline time.Time, message []byte) error {
	err := f.conn.SetDeadline(deadline)
	for err == nil {
		_, err = f.conn.Write(message)
	}
	return err
}

func (f tcpFlow) receiveUntil(deadline time.Time, size int, deliver func([]byte) error) error {
	message := make([]byte, size)
	err := f.conn.SetDeadline(deadline)
	for err == nil {
		_, err = io.ReadFull(f.conn, message)
		if err == nil {
			err = deliver(message)
		}
	}
	return err
}

// traffic is zero if the kernel does not tell.
func (f tcpFlow) traffic() (t Traffic) {
	raw, err := f.conn.SyscallConn()
	if err != nil {
		return t
	}
	_ = raw.Control(func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			t = Traffic{Sent: uint64(info.Data_segs_out), Resent: uint64(info.Total_retrans)}
		}
	})
	return t
}
