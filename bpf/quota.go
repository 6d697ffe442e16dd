package bpf

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// quotaWords is struct quota in steer.c.
type quotaWords struct {
	used    atomic.Uint32 // only the program writes it
	allowed atomic.Uint32 // only Renew writes it
	_       [56]byte
}

// A Quota bounds the frames that the program redirects to a [Target] with ZeroCopy. Once it
// is used up, the target's frames go to the kernel.
//
// In zero-copy mode all traffic of a queue arrives in the socket's buffers. A frame that goes
// to the kernel frees its buffer at once, whereas one that is redirected keeps it until the
// process has read it. So a quota keeps a stopped process from starving the rest of the host.
// A short receive ring would not, since Intel's drivers stop the whole queue while it is full.
type Quota struct {
	memory []byte
	words  *quotaWords
}

// Quota returns that of a queue. Only the process whose socket has the queue may renew it.
func (p *Program) Quota(queue int) (*Quota, error) {
	if err := checkQueue(queue); err != nil {
		return nil, err
	}
	const size = int(unsafe.Sizeof(quotaWords{}))
	memory, err := unix.Mmap(p.objects.Xnic5Quotas.FD(), 0, size*maxQueues, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("bpf: map the quotas: %w", err)
	}
	return &Quota{memory: memory, words: (*quotaWords)(unsafe.Pointer(&memory[size*queue]))}, nil
}

// Renew allows as many more frames as the socket has room for.
func (q *Quota) Renew(socket interface{ Room() int }) {
	// The count is read first. If the caller is then held up, it allows too few and never too many.
	used := q.words.used.Load()
	q.words.allowed.Store(used + uint32(socket.Room()))
}

// Close frees the quota, which must not be used again.
func (q *Quota) Close() error { return unix.Munmap(q.memory) }
