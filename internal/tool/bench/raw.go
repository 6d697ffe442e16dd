package bench

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/xdp"
)

const (
	experimentalEtherType = 0x88b5
	ethernetHeader        = 14

	// A stream's receiver answers each burst of frames, and its sender keeps a few
	// bursts in flight. That is all it takes never to overflow a ring in a lab.
	burstFrames    = 64
	burstsInFlight = 4
)

// A rawTransport is the floor: it copies messages into and out of bare Ethernet
// frames, and neither checks nor recovers anything.
type rawTransport struct {
	spinner
	program *bpf.Program
	socket  *xdp.Socket
	header  [ethernetHeader]byte
	mtu     int

	queued int // frames since the last flush
	batch  [burstFrames]xdp.Frame
	unread []xdp.Frame
}

func openRaw(j job) (*rawTransport, error) {
	table, err := route.Open()
	if err != nil {
		return nil, err
	}
	defer table.Close()
	nic, err := table.Interface(j.Addr.Addr())
	if err != nil {
		return nil, err
	}
	t := &rawTransport{spinner: spinner{sharedCPU: j.SharedCPU}, mtu: nic.MTU}
	copy(t.header[:], binary.BigEndian.AppendUint16(slices.Concat(j.PeerMAC, nic.MAC[:]), experimentalEtherType))
	mode := bpf.Mode(j.Attach)
	if t.program, err = bpf.Attach(nic.Index, mode); err != nil {
		return nil, err
	}
	if t.socket, err = xdp.Open(xdp.Config{Interface: nic.Index, ForceCopy: mode == bpf.Generic}); err != nil {
		return nil, errors.Join(err, t.program.Close())
	}
	target := bpf.Target{FD: t.socket.FD(), MaxFrame: ethernetHeader + nic.MTU}
	if err := t.program.Steer(bpf.EtherType(experimentalEtherType), target); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *rawTransport) Close() error { return errors.Join(t.socket.Close(), t.program.Close()) }

func (t *rawTransport) traffic() Traffic { return Traffic{} }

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
	unanswered := 0 // frames
	settle := func(most int) (err error) {
		for err = t.flush(); err == nil && unanswered > most; unanswered -= burstFrames {
			err = t.take(nil)
		}
		return err
	}
	put := func(piece []byte) error {
		if unanswered == burstsInFlight*burstFrames {
			if err := settle(unanswered - 1); err != nil {
				return err
			}
		}
		unanswered++
		return t.put(piece)
	}
	if err := each(window, times, func(message []byte) error { return t.split(message, put) }); err != nil {
		return err
	}
	return settle(0)
}

func (t *rawTransport) receiveStream(window [][]byte, times int) error {
	unanswered := 0
	answer := func() error {
		unanswered = 0
		return errors.Join(t.put(nil), t.flush())
	}
	take := func(piece []byte) error {
		if err := t.take(piece); err != nil {
			return err
		}
		if unanswered++; unanswered == burstFrames {
			return answer()
		}
		return nil
	}
	err := each(window, times, func(message []byte) error { return t.split(message, take) })
	if err != nil || unanswered == 0 {
		return err
	}
	return answer()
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
	if t.queued++; t.queued == burstFrames {
		return t.flush()
	}
	return nil
}

func (t *rawTransport) flush() error {
	for t.queued = 0; t.socket.Flush(); {
		if err := t.spin(); err != nil {
			return err
		}
	}
	return t.socket.Err()
}

func (t *rawTransport) take(piece []byte) error {
	for len(t.unread) == 0 {
		if t.unread = t.batch[:t.socket.Receive(t.batch[:])]; len(t.unread) > 0 {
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
