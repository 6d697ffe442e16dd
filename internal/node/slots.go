package node

import (
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// Slots is how many blocks fit in shared memory, each way. The end that fills a slot lends it
	// with a block frame, and the other gives it back with a release frame.
	Slots = 32
	// SlotBytes is the size of all slots, which lie behind the rings.
	SlotBytes = 2 * Slots * stream.MaxBlock
)

// A SlotMemory is a mapping of the slots.
type SlotMemory []byte

// MapSlots maps the slots in a client's memory file.
func MapSlots(fd int) (SlotMemory, error) { return shm.MapExtra(fd, SlotBytes) }

// Outbound returns the first size bytes of a slot that the client fills.
func (m SlotMemory) Outbound(slot uint64, size int) []byte {
	return m[slot*stream.MaxBlock:][:size:size]
}

// Inbound returns the first size bytes of a slot that the manager fills.
func (m SlotMemory) Inbound(slot uint64, size int) []byte { return m.Outbound(Slots+slot, size) }

// Unmap may be called more than once.
func (m *SlotMemory) Unmap() {
	if *m != nil {
		_ = unix.Munmap(*m) // it fails only for memory that is not mapped
		*m = nil
	}
}

// A SlotSet holds the slots that are in use in one direction.
type SlotSet uint32

// Has accepts any number.
func (s SlotSet) Has(slot uint64) bool { return s>>slot&1 != 0 }

// Free returns how many slots are not in the set.
func (s SlotSet) Free() int { return Slots - bits.OnesCount32(uint32(s)) }

// Add puts a slot in the set.
func (s *SlotSet) Add(slot uint64) { *s |= 1 << slot }

// Remove takes a slot out of the set.
func (s *SlotSet) Remove(slot uint64) { *s &^= 1 << slot }

// Take adds the lowest free slot, so that light traffic touches little memory. There must be one.
func (s *SlotSet) Take() uint64 {
	slot := uint64(bits.TrailingZeros32(^uint32(*s)))
	s.Add(slot)
	return slot
}
