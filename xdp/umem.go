package xdp

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// MaxSend is the length of the longest frame that a socket can send.
	MaxSend = chunkSize
	// MaxReceive is the length of the longest frame that a socket can receive.
	MaxReceive = chunkSize - unix.XDP_PACKET_HEADROOM

	// SendFrames is how many frames Alloc can hand out before any is completed.
	SendFrames = 1024
	// ReceiveFrames is how many frames the receive side has. Intel's drivers need
	// a hardware ring's worth at bind, by default up to 2048.
	ReceiveFrames = 3072
	// Backlog is how many frames can wait for Receive, less those that the caller
	// holds and, in zero-copy mode, those that other traffic occupies.
	Backlog = ReceiveFrames - 2*lazyBatch

	chunkSize = 4096 // the only size that every zero-copy driver accepts
	chunks    = ReceiveFrames + SendFrames
	umemSize  = chunks * chunkSize
	hugePage  = 2 << 20
)

// A Frame names a buffer that the caller holds, from Receive or Alloc until Send
// or Release. The zero Frame names none.
type Frame struct {
	addr, size uint32
}

// A chunk is the part of the UMEM in which one frame lies. Those below
// ReceiveFrames belong to the fill ring, and the rest to the free list.
type chunk uint32

func (c chunk) addr() uint32 { return uint32(c) * chunkSize }

func (f Frame) chunk() chunk { return chunk(f.addr / chunkSize) }

// room returns the distance to the end of the chunk.
func (f Frame) room() uint32 { return chunkSize - f.addr%chunkSize }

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
	mapping []byte
	frames  []byte  // the part of mapping that is aligned to a huge page
	free    []chunk // a stack, so that the frame sent next is still in the cache
	owners  [chunks]owner
}

func (u *umem) mmap() error {
	mapping, err := unix.Mmap(-1, 0, umemSize+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("xdp: map %d MiB for frames: %w", umemSize>>20, err)
	}
	u.mapping = mapping
	u.frames = mapping[-addressOf(mapping)%hugePage:][:umemSize]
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
	return addr < umemSize && u.owners[addr/chunkSize] == o
}

func (u *umem) held(f Frame) bool { return f.size != 0 && u.owns(caller, uint64(f.addr)) }

// Bytes returns the contents of a received frame, or all MaxSend bytes of an
// allocated one. They are valid while the caller holds the frame; for a frame that
// it does not hold, Bytes returns nil.
func (s *Socket) Bytes(f Frame) []byte {
	if !s.umem.held(f) {
		return nil
	}
	return s.umem.frames[f.addr : f.addr+f.size : f.addr+f.room()]
}

// Release gives back a frame without sending it. It ignores a frame that the
// caller does not hold.
func (s *Socket) Release(f Frame) {
	if s.umem.held(f) {
		s.recycle(f.chunk())
	}
}

// recycle returns a chunk to where it belongs.
func (s *Socket) recycle(c chunk) {
	if c < ReceiveFrames {
		s.umem.owners[c] = kernelReceiving
		*s.fill.Reserve() = uint64(c.addr())
		return
	}
	s.umem.owners[c] = nobody
	s.umem.free = append(s.umem.free, c)
}
