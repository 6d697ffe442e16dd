package ring

import (
	"fmt"
	"sync/atomic"

	"github.com/xnic-net/xnic/internal/linecopy"
)

// A ring of frames carries byte strings between two processes. It is built for latency:
// a frame's slot is stamped when it is ready, so the consumer polls the cache line that
// holds a small frame, and one miss brings both. Larger frames lie in an arena.
//
// Neither end trusts the other. Whatever is written to the memory, an end stays inside
// it and makes progress or reports that it is Broken.
const (
	// MaxFrame is the size of the largest frame.
	MaxFrame = arenaBytes / 4
	// FrameSlots is the most frames that a ring holds.
	FrameSlots = 256
	// FramesBytes is the size of a ring's memory, which starts out zero.
	FramesBytes = 4096 + FrameSlots*slotBytes + arenaBytes

	slotBytes   = 128 // processors fetch cache lines in pairs
	inlineBytes = slotBytes - 8
	arenaBytes  = 256 << 10
	cacheLine   = 64
	// firstLineBytes of a frame share a cache line with the head of its slot.
	firstLineBytes = cacheLine - 8
	// Writing prefetchSlots frames takes longer than to fetch a line from a core that shares no cache.
	prefetchSlots = 8
)

// The fields of a slot's head.
const (
	sizeMask    = 1<<17 - 1
	kindShift   = 17 // 8 bits
	inArena     = 1 << 25
	offsetShift = 26 // 12 bits, which count cache lines
	stampShift  = 38 // the low bits of the frame's number, counted from 1
)

type frameMemory struct {
	// Go checks a pointer for nil by reading its first byte. If an end wrote here, the
	// other's checks would take the cache line from it at every frame.
	_ [slotBytes]byte
	// consumed counts the frames given back. The consumer stores it after reading them,
	// so the load in FrameWriter.Consumed makes them safe to overwrite.
	consumed atomic.Uint64
	_        [slotBytes - 8]byte
	// asleep is set by a consumer that wants to be woken, and cleared by either end.
	asleep atomic.Bool
	_      [slotBytes - 4]byte
	// blocked is set by a producer that waits for room.
	blocked atomic.Bool
	_       [4096 - 3*slotBytes - 4]byte

	slots [FrameSlots]struct {
		// head is stored after the frame's bytes, so the load in FrameReader.Next makes them visible.
		head   atomic.Uint64
		inline [inlineBytes]byte
	}
	arena [arenaBytes]byte
}

func frameMemoryIn(mem []byte) (*frameMemory, error) {
	m, err := view[frameMemory](mem, "frames", 0, 1)
	if err != nil {
		return nil, fmt.Errorf("%w; a ring of frames needs %d", err, FramesBytes)
	}
	return m, nil
}

// A FrameWriter is the producing end of a ring of frames.
type FrameWriter struct {
	// Broken says that the consumer has claimed frames that were never written.
	Broken bool

	memory            *frameMemory
	written, consumed uint64
	// Places in the arena only grow. Those from free to next are in use.
	free, next uint64
	start      uint64 // of the reserved frame, if outside
	outside    bool   // the reserved frame is not in its slot
	ends       [FrameSlots]uint64
}

// NewFrameWriter returns the producing end of a new ring in mem.
func NewFrameWriter(mem []byte) (*FrameWriter, error) {
	m, err := frameMemoryIn(mem)
	return &FrameWriter{memory: m}, err
}

// Reserve lends room for the next frame, of at least size bytes, or returns nil if the
// ring is full. With bulk it leaves room for others, which therefore never wait for it.
func (w *FrameWriter) Reserve(size int, bulk bool) []byte {
	room := w.reserve(size, bulk)
	if room == nil {
		w.Consumed()
		room = w.reserve(size, bulk)
	}
	return room
}

func (w *FrameWriter) reserve(size int, bulk bool) []byte {
	slots, limit := uint64(FrameSlots), w.free+arenaBytes
	if bulk {
		slots /= 2
		limit -= arenaBytes / 8
	}
	if w.written-w.consumed >= slots {
		return nil
	}
	w.outside = size > inlineBytes
	if !w.outside {
		return w.memory.slots[w.written%FrameSlots].inline[:]
	}
	lap := (w.next | (arenaBytes - 1)) + 1
	w.start = w.next
	if w.start+uint64(size) > lap {
		w.start = lap
		lap += arenaBytes
	}
	if w.start+uint64(size) > limit || size > MaxFrame {
		return nil
	}
	return w.memory.arena[w.start%arenaBytes:][:min(min(lap, limit)-w.start, MaxFrame)]
}

// Commit publishes the first size bytes of the room, and reports whether the consumer
// was asleep and must now be woken.
func (w *FrameWriter) Commit(kind uint8, size int) (wake bool) {
	m, slot := w.memory, w.written%FrameSlots
	w.written++
	head := w.written<<stampShift | uint64(kind)<<kindShift | uint64(size)
	if w.outside {
		head |= inArena | w.start%arenaBytes/cacheLine<<offsetShift
		w.next = (w.start + uint64(size) + cacheLine - 1) &^ (cacheLine - 1)
	}
	w.ends[slot] = w.next
	m.slots[slot].head.Store(head)
	return w.Disarm()
}

// Prefetch is for a producer that expects to commit many more frames of about size bytes. It starts
// to take a later slot's cache lines back from the consumer, so that Commit need not wait for them.
func (w *FrameWriter) Prefetch(size int) {
	ahead := w.written + prefetchSlots
	if ahead-w.consumed >= FrameSlots { // the consumer may not have read it yet
		return
	}
	inline := &w.memory.slots[ahead%FrameSlots].inline
	linecopy.Prefetch(&inline[0])
	if size > firstLineBytes && size <= inlineBytes {
		linecopy.Prefetch(&inline[firstLineBytes])
	}
}

// Disarm reports whether the consumer is asleep, and then only once.
func (w *FrameWriter) Disarm() bool { return w.memory.asleep.Load() && w.memory.asleep.Swap(false) }

// Consumed returns the number of frames that the consumer has given back.
func (w *FrameWriter) Consumed() uint64 {
	switch n := w.memory.consumed.Load(); {
	case n > w.written || n < w.consumed:
		w.Broken = true
	case n > w.consumed:
		w.consumed = n
		w.free = w.ends[(n-1)%FrameSlots]
	}
	return w.consumed
}

// Seen returns what Consumed last did, or Reserve last found.
func (w *FrameWriter) Seen() uint64 { return w.consumed }

// SetBlocked tells the consumer whether the producer waits for room.
func (w *FrameWriter) SetBlocked(blocked bool) { w.memory.blocked.Store(blocked) }

// A FrameReader is the consuming end of a ring of frames.
type FrameReader struct {
	// Broken says that the producer has described a frame that lies outside the ring.
	Broken bool

	memory *frameMemory
	read   uint64
}

// NewFrameReader returns the consuming end of a new ring in mem.
func NewFrameReader(mem []byte) (*FrameReader, error) {
	m, err := frameMemoryIn(mem)
	return &FrameReader{memory: m}, err
}

func (r *FrameReader) head() (head uint64, ready bool) {
	head = r.memory.slots[r.read%FrameSlots].head.Load()
	return head, head>>stampShift == (r.read+1)<<stampShift>>stampShift
}

// Ready reports whether the producer has committed a frame that Next has not returned.
func (r *FrameReader) Ready() bool {
	_, ready := r.head()
	return ready
}

// Next lends the oldest unread frame until Release. A producer that is not trusted
// may change its bytes meanwhile.
func (r *FrameReader) Next() (kind uint8, frame []byte, ok bool) {
	head, ready := r.head()
	if !ready {
		return 0, nil, false
	}
	frame = r.memory.slots[r.read%FrameSlots].inline[:]
	if head&inArena != 0 {
		frame = r.memory.arena[head>>offsetShift*cacheLine%arenaBytes:]
	}
	size := int(head & sizeMask)
	if size > min(len(frame), MaxFrame) {
		r.Broken = true
		return 0, nil, false
	}
	r.read++
	return uint8(head >> kindShift), frame[:size:size], true
}

// Release gives back all frames read so far, and reports whether the producer waits for room.
func (r *FrameReader) Release() (blocked bool) {
	r.memory.consumed.Store(r.read)
	return r.memory.blocked.Load()
}

// SetAsleep asks for the producer's next Commit to report that the consumer must be
// woken. The consumer then checks Ready once more before it sleeps.
func (r *FrameReader) SetAsleep(asleep bool) { r.memory.asleep.Store(asleep) }
