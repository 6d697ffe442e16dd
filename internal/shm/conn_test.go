package shm

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/ring"
)

// An echo answers each frame with its bytes.
type echo struct {
	conn         *Conn
	bytes, downs int
}

func (e *echo) Resume()    {}
func (e *echo) Down(error) { e.downs++ }

func (e *echo) Receive(kind uint8, frame []byte) {
	e.bytes += len(frame)
	if room := e.conn.Reserve(len(frame), false); room != nil {
		e.conn.Commit(kind, copy(room, frame))
	}
}

// newEcho returns an echo on a new hub, and the socket of the other end.
func newEcho(t *testing.T) (hub *Hub, e *echo, otherEnd int) {
	hub, err := NewHub()
	check(t, err)
	t.Cleanup(hub.Close)
	sockets, err := unix.Socketpair(unix.AF_UNIX, socketType, 0)
	check(t, err)
	t.Cleanup(func() { unix.Close(sockets[1]) })
	memory, err := NewMemory()
	check(t, err)
	defer unix.Close(memory)
	check(t, hub.Watch(sockets[0], func() {}))
	e = new(echo)
	e.conn, err = hub.NewConn(sockets[0], memory, Creator, e)
	check(t, err)
	return hub, e, sockets[1]
}

func TestAnInlinePollTakesNoMoreThanAskedForOrATurn(t *testing.T) {
	hub, e, _ := newEcho(t)
	defer e.conn.Close()
	w, err := ring.NewFrameWriter(e.conn.memory[ring.FramesBytes:])
	check(t, err)
	for range ring.FrameSlots {
		w.Reserve(1, false)
		w.Commit(0, 1)
	}
	for asked, want := range map[int]int{1: 1, 5: 5, ring.FrameSlots: turnFrames} {
		e.bytes = 0
		hub.PollInline(asked)
		if e.bytes != want {
			t.Errorf("a poll for %d frames took %d, want %d", asked, e.bytes, want)
		}
	}
}

// FuzzConn has the other end store words anywhere in the memory, and then hang up.
// Each store is a word's index (4) and its value (8).
func FuzzConn(f *testing.F) {
	var overlapping []byte // frames of the largest size, all in one place
	for i := range uint64(ring.FrameSlots) {
		overlapping = binary.LittleEndian.AppendUint32(overlapping, uint32(ring.FramesBytes+4096+128*i)/8)
		overlapping = binary.LittleEndian.AppendUint64(overlapping, (i+1)<<38|1<<25|ring.MaxFrame)
	}
	f.Add(overlapping, false)
	f.Add(overlapping, true)
	f.Fuzz(func(t *testing.T, stores []byte, paused bool) {
		hub, e, otherEnd := newEcho(t)
		e.conn.Pause(paused)
		for store := range slices.Chunk(stores[:len(stores)/12*12], 12) {
			if e.downs == 0 {
				copy(e.conn.memory[binary.LittleEndian.Uint32(store)%(memoryBytes/8)*8:], store[4:])
				hub.Poll(0)
			}
		}
		before := e.bytes
		check(t, unix.Shutdown(otherEnd, unix.SHUT_RDWR))
		hub.Disarm()
		e.conn.Pause(true)
		hub.Poll(0)
		if e.downs != 1 || e.bytes-before > ring.FramesBytes+ring.MaxFrame {
			t.Errorf("it went down %d times, after %d more bytes", e.downs, e.bytes-before)
		}
	})
}
