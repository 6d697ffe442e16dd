package xdp

import (
	"fmt"
	"math/bits"

	"golang.org/x/sys/unix"
)

const (
	// MaxSend is the length of the longest frame that a socket can send, unless
	// Config.MaxFrame asks for less.
	MaxSend = chunkSize
	// MaxReceive is likewise the length of the longest frame that it can receive.
	MaxReceive = chunkSize - unix.XDP_PACKET_HEADROOM

	// SendFrames is how many frames Alloc can hand out before any is completed.
	SendFrames = 1024
	// ReceiveFrames is how many frames the receive side has, unless a large
	// Config.CardRing adds more.
	ReceiveFrames = 3072
	// Backlog is how many frames can wait for Receive, less those that the caller
	// holds.
	Backlog = ReceiveFrames - 2*lazyBatch
	// ZeroCopyBacklog is how many can wait, or be held, in zero-copy mode while the card's
	// ring stays full.
	ZeroCopyBacklog = Backlog - smallCardRing

	// smallCardRing is the largest ring of a card for which ReceiveFrames are enough.
	smallCardRing = 1024
	// maxCardRing bounds the memory that a driver's report can make a socket lock.
	maxCardRing = 32768

	chunkSize      = 4096 // the only size that every zero-copy driver accepts
	smallChunkSize = 2048 // the least that the kernel accepts
	hugePage       = 2 << 20
)

// A Frame names a buffer that the caller holds, from Receive or Alloc until Send
// or Release. The zero Frame names none.
type Frame struct {
	addr, size uint32
}

// A chunk is the part of the UMEM in which one frame lies. Those below
// umem.receiveFrames belong to the fill ring, and the rest to the free list.
type chunk uint32

// A geometry divides the UMEM into chunks. The zero one has no room for any.
type geometry struct {
	size  uint32 // of a chunk
	shift uint8  // its logarithm, masked where used so that the compiler adds no check
}

func newGeometry(size uint32) geometry { return geometry{size, uint8(bits.TrailingZeros32(size))} }

func (g geometry) addr(c chunk) uint32 { return uint32(c) << (g.shift & 31) }

func (g geometry) chunk(addr uint32) chunk { return chunk(addr >> (g.shift & 31)) }

// room returns the distance to the end of the chunk.
func (g geometry) room(addr uint32) uint32 { return g.size - addr&(g.size-1) }

type owner uint8

const (
	nobody owner = iota
	caller
	kernelReceiving
	kernelSending
)

// umem is the frames' memory, and the record of who has each. The record turns a
// frame given back twice, by either side, into an error instead of corruption.
type umem struct {
	geometry
	mapping []byte
	frames  []byte  // the part of mapping that is aligned to a huge page
	free    []chunk // a stack, so that the frame sent next is still in the cache
	owners  []owner // by chunk

	receiveFrames chunk
}

func (u *umem) mmap(chunkSize uint32, receiveFrames int) error {
	chunks := receiveFrames + SendFrames
	size := chunks * int(chunkSize)
	mapping, err := unix.Mmap(-1, 0, size+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("xdp: map %d MiB for frames: %w", size>>20, err)
	}
	u.geometry = newGeometry(chunkSize)
	u.mapping = mapping
	u.owners = make([]owner, chunks)
	u.receiveFrames = chunk(receiveFrames)
	u.frames = mapping[-addressOf(mapping)%hugePage:][:size]
	// Huge pages save a TLB miss a frame. A kernel without them refuses, harmlessly.
	_ = unix.Madvise(u.frames, unix.MADV_HUGEPAGE)
	u.free = make([]chunk, SendFrames)
	for i := range u.free {
		u.free[i] = chunk(chunks - 1 - i)
	}
	return nil
}

func (u *umem) unmap() error {
	mapping := u.mapping
	*u = umem{}
	return unix.Munmap(mapping)
}

// owns reports whether addr, which may be anything, lies in a chunk that o has.
func (u *umem) owns(o owner, addr uint64) bool {
	return addr < uint64(len(u.frames)) && u.owners[u.chunk(uint32(addr))] == o
}

func (u *umem) held(f Frame) bool { return f.size != 0 && u.owns(caller, uint64(f.addr)) }

// Bytes returns the contents of a received frame, or the whole buffer of an
// allocated one. They are valid while the caller holds the frame; for a frame that
// it does not hold, Bytes returns nil.
func (s *Socket) Bytes(f Frame) []byte {
	if !s.umem.held(f) {
		return nil
	}
	return s.umem.frames[f.addr : f.addr+f.size : f.addr+s.umem.room(f.addr)]
}

// Release gives back a frame without sending it. It ignores a frame that the
// caller does not hold.
func (s *Socket) Release(f Frame) {
	if s.umem.held(f) {
		s.recycle(s.umem.chunk(f.addr))
	}
}

// recycle returns a chunk to where it belongs.
func (s *Socket) recycle(c chunk) {
	if c < s.umem.receiveFrames {
		s.borrowed--
		s.umem.owners[c] = kernelReceiving
		*s.fill.Reserve() = uint64(s.umem.addr(c))
		return
	}
	s.umem.owners[c] = nobody
	s.umem.free = append(s.umem.free, c)
}
