package stream

import (
	"errors"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// HeaderLen is what a connection's stream adds to a frame: kind, the payload's size,
// the source and destination ports, and Ack.
const HeaderLen = 11

// Ports name a channel within a connection.
type Ports struct{ Source, Destination uint16 }

// A TrunkHandler is what a Trunk reports to.
type TrunkHandler interface {
	// Receive takes a valid frame, which is on loan.
	Receive(l *Trunk, ports Ports, f *Frame)
	// Writable says that the line has opened, or is no longer Full.
	Writable(l *Trunk)
	// Down is the last call. The cause of a dial may be a *link.Referral.
	Down(l *Trunk, cause error)
}

// A Trunk puts frames in the stream of a link connection, and is that connection's handler.
type Trunk struct {
	// Conn is nil once the line has ended.
	Conn *link.Conn

	station  TrunkHandler
	open     bool
	early    OverflowQueue // what was sent before it opened
	incoming Frame
}

var (
	errBadTrunkFrame = errors.New("it broke the protocol: a malformed frame on a shared connection")
	// ErrHungUp is the cause with which a line ends that its peer no longer needs.
	ErrHungUp = errors.New("its station has closed the connection; connect again")
)

// NewTrunk returns the handler for conn.
func NewTrunk(conn *link.Conn, station TrunkHandler) *Trunk {
	return &Trunk{Conn: conn, station: station}
}

// Full reports that enough is queued, or that the line is not open yet.
func (l *Trunk) Full() bool { return !l.open || l.Conn.Full() }

// Send queues a copy of a frame.
func (l *Trunk) Send(ports Ports, f *Frame, when channel.Urgency) {
	size := HeaderLen + len(f.Payload)
	switch {
	case l.Conn == nil:
	case !l.open:
		PutFrame(l.early.Reserve(size), ports, f)
		l.early.Commit(0, size)
	default:
		// A frame that fits a packet is not cut, which spares the receiver a copy.
		if size > l.Conn.MaxRecord() {
			size = HeaderLen
		}
		n := PutFrame(l.Conn.Reserve(size), ports, f)
		l.Conn.Commit(n, when)
		l.SendEncoded(f.Payload[n-HeaderLen:], when)
	}
}

// Put writes as much of a frame as b holds, which is at least its header.
func PutFrame(b []byte, ports Ports, f *Frame) int {
	b[0] = byte(f.Kind)
	le.PutUint16(b[1:], uint16(len(f.Payload)))
	le.PutUint16(b[3:], ports.Source)
	le.PutUint16(b[5:], ports.Destination)
	le.PutUint32(b[7:], f.Ack)
	return HeaderLen + copy(b[HeaderLen:], f.Payload)
}

// SendEncoded queues frames as Put has written them, on a line that is open.
func (l *Trunk) SendEncoded(b []byte, when channel.Urgency) {
	for len(b) > 0 {
		n := copy(l.Conn.Reserve(1), b)
		l.Conn.Commit(n, when)
		b = b[n:]
	}
}

// Close hangs up, after what has been sent.
func (l *Trunk) Close() {
	if l.Conn == nil {
		return
	}
	if l.open {
		l.Send(Ports{}, &Frame{}, channel.Now)
	}
	l.Conn.Close(true)
	l.Conn, l.open = nil, false
}

// Opened implements channel.Handler.
func (l *Trunk) Opened() {
	for l.open = true; l.early.Len() > 0; l.early.Pop() {
		_, frame := l.early.Front()
		l.SendEncoded(frame, channel.Now)
	}
	l.station.Writable(l)
}

// Consume implements channel.Handler.
func (l *Trunk) Consume(b []byte) int {
	rest := b
	for l.Conn != nil && len(rest) >= HeaderLen {
		size := HeaderLen + int(le.Uint16(rest[1:]))
		if size > HeaderLen+MaxPayload {
			l.Fail(errBadTrunkFrame)
		}
		if l.Conn == nil || len(rest) < size {
			break
		}
		f := &l.incoming
		*f = Frame{Kind(rest[0]), le.Uint32(rest[7:]), rest[HeaderLen:size]}
		switch {
		case f.Valid():
			l.station.Receive(l, Ports{le.Uint16(rest[3:]), le.Uint16(rest[5:])}, f)
		case f.Kind == 0:
			l.Fail(ErrHungUp)
		default:
			l.Fail(errBadTrunkFrame)
		}
		rest = rest[size:]
	}
	return len(b) - len(rest)
}

// Fail ends the line without a word to the peer, and tells its station why.
func (l *Trunk) Fail(cause error) {
	l.Conn.Close(false)
	l.Down(cause)
}

// Down implements channel.Handler.
func (l *Trunk) Down(cause error) {
	l.Conn, l.open = nil, false
	l.station.Down(l, cause)
}

// Writable implements channel.Handler.
func (l *Trunk) Writable() { l.station.Writable(l) }

// Waiting implements channel.Handler. A manager cannot know whether its clients wait.
func (l *Trunk) Waiting() bool { return true }

// Landing implements channel.Handler. A line has no transfers.
func (l *Trunk) Landing(_, _ uint64, _ int) ([]byte, channel.Landing) { return nil, channel.Discard }

// Landed implements channel.Handler.
func (l *Trunk) Landed(_, _ uint64, _ int) {}
