package bench

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/xdp"
)

const (
	experimentalEtherType = 0x88b5
	ethernetHeader        = 14

	// A stream's receiver acknowledges each burst of frames, and its sender keeps a few
	// bursts in flight. That suffices to keep the rings in a lab from overflowing.
	burstFrames    = 64
	burstsInFlight = 4
)

// A rawTransport is the lower bound for AF_XDP: it copies messages into and out of bare Ethernet
// frames, and neither checks nor recovers anything.
type rawTransport struct {
	spinner
	socket *xdp.Socket
	header [ethernetHeader]byte
	mtu    int

	queued int // frames since the last flush
	batch  [burstFrames]xdp.Frame
	unread []xdp.Frame
}

// runRaw runs the workload over raw frames.
func runRaw(w *worker) error {
	nic, err := net.InterfaceByName(lab.Interface)
	if err != nil {
		return err
	}
	t := &rawTransport{spinner: spinner{sharedCPU: w.CPUs[0] == w.CPUs[1]}, mtu: nic.MTU}
	copy(t.header[:], binary.BigEndian.AppendUint16(slices.Concat(w.PeerMAC, nic.HardwareAddr), experimentalEtherType))
	mode := bpf.Mode(w.Attach)
	program, err := bpf.Attach(nic.Index, mode)
	if err != nil {
		return err
	}
	defer program.Close()
	t.socket, err = xdp.Open(xdp.Config{Interface: nic.Index, ForceCopy: mode == bpf.Generic})
	if err != nil {
		return err
	}
	defer t.socket.Close()
	target := bpf.Target{FD: t.socket.FD(), MaxFrame: ethernetHeader + nic.MTU}
	if err := program.Steer(bpf.EtherType(experimentalEtherType), target); err != nil {
		return err
	}
	if w.Serve {
		w.reply(w.Local)
	}
	return w.runWorkload(t)
}

// fitsRing reports whether the peer can take a whole message without reading.
func (t *rawTransport) fitsRing(message []byte) bool { return len(message) <= xdp.Backlog/2*t.mtu }

func (t *rawTransport) send(message []byte) error {
	if !t.fitsRing(message) {
		return t.sendStream([][]byte{message}, 1)
	}
	if err := t.split(message, t.put); err != nil {
		return err
	}
	return t.flush()
}

func (t *rawTransport) receive(message []byte) error {
	if !t.fitsRing(message) {
		return t.receiveStream([][]byte{message}, 1)
	}
	return t.split(message, t.take)
}

func (t *rawTransport) sendStream(window [][]byte, times int) error {
	unacked := 0 // frames
	awaitAcks := func(most int) (err error) {
		err = t.flush()
		for ; err == nil && unacked > most; unacked -= burstFrames {
			err = t.take(nil)
		}
		return err
	}
	put := func(piece []byte) error {
		if unacked == burstsInFlight*burstFrames {
			if err := awaitAcks(unacked - 1); err != nil {
				return err
			}
		}
		unacked++
		return t.put(piece)
	}
	if err := each(window, times, func(message []byte) error { return t.split(message, put) }); err != nil {
		return err
	}
	return awaitAcks(0)
}

func (t *rawTransport) receiveStream(window [][]byte, times int) error {
	unacked := 0
	ack := func() error {
		unacked = 0
		return errors.Join(t.put(nil), t.flush())
	}
	take := func(piece []byte) error {
		if err := t.take(piece); err != nil {
			return err
		}
		unacked++
		if unacked == burstFrames {
			return ack()
		}
		return nil
	}
	err := each(window, times, func(message []byte) error { return t.split(message, take) })
	if err != nil || unacked == 0 {
		return err
	}
	return ack()
}

// split calls f for each frame's worth of a message.
func (t *rawTransport) split(message []byte, f func(piece []byte) error) error {
	for ; len(message) > t.mtu; message = message[t.mtu:] {
		if err := f(message[:t.mtu]); err != nil {
			return err
		}
	}
	return f(message)
}

func (t *rawTransport) put(piece []byte) error {
	frame, ok := t.socket.Alloc()
	if !ok {
		return errors.New("the kernel keeps frames that it has sent")
	}
	bytes := t.socket.Bytes(frame)
	*(*[ethernetHeader]byte)(bytes) = t.header
	if err := t.socket.Send(frame, ethernetHeader+copy(bytes[ethernetHeader:], piece)); err != nil {
		return err
	}
	t.queued++
	if t.queued == burstFrames {
		return t.flush()
	}
	return nil
}

func (t *rawTransport) flush() error {
	t.queued = 0
	for t.socket.Flush() {
		if err := t.spin(); err != nil {
			return err
		}
	}
	return t.socket.Err()
}

func (t *rawTransport) take(piece []byte) error {
	for len(t.unread) == 0 {
		t.unread = t.batch[:t.socket.Receive(t.batch[:])]
		if len(t.unread) > 0 {
			break
		}
		if err := t.spin(); err != nil {
			return err
		}
	}
	copy(piece, t.socket.Bytes(t.unread[0])[ethernetHeader:])
	t.socket.Release(t.unread[0])
	t.unread = t.unread[1:]
	return nil
}
