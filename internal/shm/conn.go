package shm

import (
	"errors"

	"github.com/xnic-net/xnic/ring"
)

const (
	// A line's turn ends after so many frames or bytes, so that none can starve another.
	turnFrames = 64
	turnBytes  = 128 << 10
	// A frame above releaseBytes is given back at once, so that the writer can go on.
	releaseBytes = 2 << 10
)

// The causes of a line's end.
var (
	ErrHungUp = errors.New("its process has ended without closing its endpoint")
	ErrJunk   = errors.New("it broke the protocol: junk in the rings of shared memory")
)

// A Handler is what a line reports to. Its methods may call the line.
type Handler interface {
	// Receive takes a frame, which is on loan, and which the other end could still change.
	Receive(kind uint8, frame []byte)
	// Resume says that Reserve, which has returned nil, may now have room.
	Resume()
	// Down says that the line has ended, after all its frames. It has been closed.
	Down(cause error)
}

// An End says which of a line's rings a process writes.
type End int

// The ends.
const (
	Creator End = iota // the one that called NewMemory
	Attacher
)

// A Conn is one end of a pair of rings. It trusts nothing that the other end does.
type Conn struct {
	in      *ring.FrameReader
	out     *ring.FrameWriter
	blocked bool // Reserve has returned nil, when blockedAt frames had been consumed
	hot     bool
	used    bool // since the hub last cooled its lines
	muted   bool
	paused  bool

	blockedAt uint64
	hub       *Hub
	user      Handler
	fd        int // -1 once closed
	memory    []byte
}

// NewConn starts a line on a connected socket, which the hub watches already, and the
// memory that has crossed it. The caller closes memory, and on failure drops the socket.
func (h *Hub) NewConn(socket, memory int, end End, user Handler) (l *Conn, err error) {
	l = &Conn{hub: h, user: user, fd: socket}
	if l.memory, err = mapMemory(memory); err != nil {
		return nil, err
	}
	// Neither can fail: the memory is aligned, and large enough.
	l.out, _ = ring.NewFrameWriter(l.memory[int(end)*ring.FramesBytes:])
	l.in, _ = ring.NewFrameReader(l.memory[int(1-end)*ring.FramesBytes:])
	h.watchers[int32(socket)] = l.hear
	l.heat()
	return l, nil
}

// Reserve lends room for a frame of at least size bytes, and at most ring.MaxFrame, or
// returns nil. With bulk it leaves room for other frames.
func (l *Conn) Reserve(size int, bulk bool) []byte {
	if l.used = true; !l.hot {
		l.heat()
	}
	room := l.out.Reserve(size, bulk)
	if room == nil && !l.blocked {
		l.blocked, l.blockedAt = true, l.out.Seen()
		l.out.SetCramped(true)
		room = l.out.Reserve(size, bulk)
	}
	return room
}

// Commit sends the first n bytes of the room.
func (l *Conn) Commit(kind uint8, n int) {
	if l.out.Commit(kind, n) {
		ringBell(l.fd)
	}
}

// Consumed returns how many frames the other end has read.
func (l *Conn) Consumed() uint64 { return l.out.Consumed() }

// Mute keeps the line from telling the other end that it has read any more.
func (l *Conn) Mute() { l.muted = true }

// Pause stops or resumes the reading of frames.
func (l *Conn) Pause(paused bool) {
	if l.paused && !paused {
		l.heat()
	}
	l.paused = paused
}

func (l *Conn) ready() bool { return l.in.Ready() && !l.paused }

func (l *Conn) hasWork() bool { return l.ready() || l.blocked && l.out.Consumed() != l.blockedAt }

func (l *Conn) poll() (moved bool) {
	if l.fd < 0 {
		return false
	}
	moved = l.receive(turnFrames)
	if l.blocked && l.fd >= 0 && l.out.Consumed() != l.blockedAt {
		l.blocked, moved = false, true
		l.out.SetCramped(false)
		l.user.Resume()
	}
	if l.in.Broken || l.out.Broken {
		l.end(ErrJunk)
	}
	return moved
}

func (l *Conn) receive(most int) (moved bool) {
	for frames, bytes := 0, 0; frames < most && bytes < turnBytes && l.fd >= 0 && !l.paused; frames++ {
		kind, frame, ok := l.in.Next()
		if !ok {
			break
		}
		moved, bytes = true, bytes+len(frame)
		if l.user.Receive(kind, frame); len(frame) > releaseBytes {
			l.release()
		}
	}
	if moved {
		l.used = true
		l.release()
	}
	return moved
}

func (l *Conn) release() {
	if !l.muted && l.in.Release() && l.fd >= 0 && l.out.Rouse() {
		ringBell(l.fd)
	}
}

func (l *Conn) hear() {
	if !hearBell(l.fd) {
		l.Drain()
		return
	}
	l.heat()
	l.in.SetAsleep(l.hub.dozing)
	l.poll()
}

// Settle ends the line now if the other end has gone, whatever bells it has left.
func (l *Conn) Settle() {
	if hungUp(l.fd) {
		l.Drain()
	}
}

// Drain takes the last frames, paused or not, but no more than a ring can honestly hold, and ends the line.
func (l *Conn) Drain() {
	for frames, bytes := 0, 0; frames < ring.FrameSlots && bytes < ring.FramesBytes && l.fd >= 0; frames++ {
		if kind, frame, ok := l.in.Next(); ok {
			bytes += len(frame)
			l.user.Receive(kind, frame)
		}
	}
	l.end(ErrHungUp)
}

func (l *Conn) heat() {
	if l.used = true; !l.hot {
		l.hot, l.hub.hot = true, append(l.hub.hot, l)
		l.in.SetAsleep(l.hub.dozing)
	}
}

// cool reports whether the line need no longer be polled.
func (l *Conn) cool() bool {
	if l.used || l.blocked {
		l.used = false
		return false
	}
	l.in.SetAsleep(true)
	l.hot = l.ready()
	return !l.hot
}

func (l *Conn) end(cause error) {
	if l.fd >= 0 {
		l.Close()
		l.user.Down(cause)
	}
}

// Close ends the line. The other end still gets the frames that were committed.
// Consumed may be called until the hub's next Poll.
func (l *Conn) Close() {
	if l.fd < 0 {
		return
	}
	l.release()
	l.hub.Drop(l.fd)
	l.fd, l.hub.closed = -1, append(l.hub.closed, l)
}
