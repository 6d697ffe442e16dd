package shm

import (
	"errors"

	"github.com/xnic-net/xnic/ring"
)

const (
	// A connection's turn ends after so many frames or bytes, so that none can starve another.
	turnFrames = 64
	turnBytes  = 128 << 10
	// The room of a frame above releaseBytes is released at once, so that the writer can go on.
	releaseBytes = 2 << 10
	// A writer prefetches once it has sent minBurst frames with no answer. In an exchange of
	// single messages that would only take lines from the reader.
	minBurst = 2
)

// The causes of a connection's end.
var (
	ErrHungUp  = errors.New("its process has ended without closing its endpoint")
	ErrCorrupt = errors.New("it broke the protocol: junk in the rings of shared memory")
)

// A Handler is what a Conn reports to. Its methods may call the Conn.
type Handler interface {
	// Receive takes a frame, which is on loan, and which the other end could still change.
	Receive(kind uint8, frame []byte)
	// Resume says that Reserve, which has returned nil, may now have room.
	Resume()
	// Down says that the connection has ended, after all its frames. It has been closed.
	Down(cause error)
}

// An End says which of a connection's rings a process writes.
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
	polled  bool // the hub polls the rings
	used    bool // since the hub's last idle check
	noAcks  bool // the other end is no longer told that frames have been read
	paused  bool

	doorbellHeld bool

	burst     int // the frames that have been committed since one was received
	blockedAt uint64
	hub       *Hub
	handler   Handler
	fd        int // -1 once closed
	memory    []byte
}

// NewConn starts a connection on a socket that the hub already watches, and the memory file that
// the socket has passed. The caller closes that file, and on failure drops the socket.
func (h *Hub) NewConn(socket, memoryFile int, end End, handler Handler) (*Conn, error) {
	memory, err := mapMemory(memoryFile)
	if err != nil {
		return nil, err
	}
	c := &Conn{hub: h, handler: handler, fd: socket, memory: memory}
	// Neither call can fail: the memory is aligned, and large enough.
	c.out, _ = ring.NewFrameWriter(memory[int(end)*ring.FramesBytes:])
	c.in, _ = ring.NewFrameReader(memory[int(1-end)*ring.FramesBytes:])
	h.watchers[int32(socket)] = c.readSocket
	c.markUsed()
	return c, nil
}

// Reserve lends room for a frame of at least size bytes, and at most ring.MaxFrame, or
// returns nil. With bulk it leaves room for other frames.
func (c *Conn) Reserve(size int, bulk bool) []byte {
	c.markUsed()
	room := c.out.Reserve(size, bulk)
	if room == nil && !c.blocked {
		c.blocked = true
		c.blockedAt = c.out.Seen()
		c.out.SetBlocked(true)
		room = c.out.Reserve(size, bulk) // the reader may have made room before it saw the flag
	}
	return room
}

// Commit sends the first n bytes of the room.
func (c *Conn) Commit(kind uint8, n int) {
	c.burst++
	if c.burst > minBurst {
		c.out.Prefetch(n)
	}
	if c.out.Commit(kind, n) {
		c.wake()
	}
}

func (c *Conn) wake() {
	if !c.hub.HoldDoorbells {
		ringDoorbell(c.fd)
	} else if !c.doorbellHeld {
		c.doorbellHeld = true
		c.hub.held = append(c.hub.held, c)
	}
}

// Consumed returns how many frames the other end has read.
func (c *Conn) Consumed() uint64 { return c.out.Consumed() }

// Pause stops or resumes the reading of frames.
func (c *Conn) Pause(paused bool) {
	if c.paused && !paused {
		c.markUsed()
	}
	c.paused = paused
}

func (c *Conn) stopAcks()       { c.noAcks = true }
func (c *Conn) isClosed() bool  { return c.fd < 0 }
func (c *Conn) ready() bool     { return c.in.Ready() && !c.paused }
func (c *Conn) needsPoll() bool { return c.ready() || c.blocked }
func (c *Conn) unblocked() bool { return c.blocked && c.out.Consumed() != c.blockedAt }

func (c *Conn) poll() (moved bool) {
	moved = c.receive(turnFrames)
	if !c.isClosed() && c.unblocked() {
		moved = true
		c.blocked = false
		c.out.SetBlocked(false)
		c.handler.Resume()
	}
	if c.in.Broken || c.out.Broken {
		c.fail(ErrCorrupt)
	}
	return moved
}

func (c *Conn) receive(maxFrames int) (moved bool) {
	for frames, bytes := 0, 0; frames < maxFrames && bytes < turnBytes && !c.isClosed() && !c.paused; frames++ {
		kind, frame, ok := c.in.Next()
		if !ok {
			break
		}
		moved = true
		bytes += len(frame)
		c.handler.Receive(kind, frame)
		if len(frame) > releaseBytes {
			c.release()
		}
	}
	if moved {
		c.used = true
		c.burst = 0
		c.release()
	}
	return moved
}

// release returns the room of the frames that have been read, and wakes a writer that sleeps for lack of it.
func (c *Conn) release() {
	if !c.noAcks && c.in.Release() && !c.isClosed() && c.out.Disarm() {
		c.wake()
	}
}

func (c *Conn) readSocket() {
	if !readDoorbell(c.fd) {
		c.Drain()
		return
	}
	c.markUsed()
	c.in.SetAsleep(c.hub.armed)
	c.poll()
}

// CheckHangUp ends the connection now if the other end has gone, however many doorbells are still unread.
func (c *Conn) CheckHangUp() {
	if hungUp(c.fd) {
		c.Drain()
	}
}

// Drain reads the last frames, paused or not, and ends the connection. It reads no more than
// a ring can hold, since the other end may still be writing.
func (c *Conn) Drain() {
	for frames, bytes := 0, 0; frames < ring.FrameSlots && bytes < ring.FramesBytes && !c.isClosed(); frames++ {
		if kind, frame, ok := c.in.Next(); ok {
			bytes += len(frame)
			c.handler.Receive(kind, frame)
		}
	}
	c.fail(ErrHungUp)
}

func (c *Conn) markUsed() {
	c.used = true
	if !c.polled {
		c.startPolling()
	}
}

func (c *Conn) startPolling() {
	c.polled = true
	c.hub.polled = append(c.hub.polled, c)
	c.in.SetAsleep(c.hub.armed)
}

// stopPollingIfIdle reports whether the connection has gone over to its doorbell.
func (c *Conn) stopPollingIfIdle() bool {
	if c.used || c.blocked {
		c.used = false
		return false
	}
	c.in.SetAsleep(true)
	c.polled = c.ready() // a frame may have come before the writer saw the flag
	return !c.polled
}

func (c *Conn) fail(cause error) {
	if !c.isClosed() {
		c.Close()
		c.handler.Down(cause)
	}
}

// Close ends the connection. The other end still gets the frames that were committed.
// Consumed may be called until the hub's next Poll.
func (c *Conn) Close() {
	if c.isClosed() {
		return
	}
	c.release()
	c.hub.Drop(c.fd)
	c.fd = -1
	c.hub.closed = append(c.hub.closed, c)
}
