package bpf

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// doorbellCount is DOORBELLS in steer.c. Flows whose ports agree modulo it share a doorbell.
const doorbellCount = 512

// A Doorbell is a word that changes whenever the program leaves a datagram marked [ViaKernel]
// to the kernel. Watching it is much cheaper than asking the socket. The datagram follows
// within microseconds.
type Doorbell struct {
	memory []byte
	word   *atomic.Uint64
	heard  uint64
}

// Doorbell returns that of a UDP flow, which rings while the flow has a target.
func (p *Program) Doorbell(flow Flow) (*Doorbell, error) {
	memory, err := unix.Mmap(p.objects.Xnic5Bells.FD(), 0, 8*doorbellCount, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("bpf: map the doorbells: %w", err)
	}
	port := bigEndian(flow.key.Port)
	b := &Doorbell{memory: memory, word: (*atomic.Uint64)(unsafe.Pointer(&memory[8*(port%doorbellCount)]))}
	b.Answer()
	return b, nil
}

// Ringing reports whether the doorbell has rung since the last Answer.
func (b *Doorbell) Ringing() bool { return b.word.Load() != b.heard }

// Answer silences the doorbell.
func (b *Doorbell) Answer() { b.heard = b.word.Load() }

// Close frees the doorbell, which must not be used again.
func (b *Doorbell) Close() error { return unix.Munmap(b.memory) }
