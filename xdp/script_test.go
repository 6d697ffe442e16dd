package xdp

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/xnic-net/xnic/ring"
)

// The sizes of a scripted socket.
const (
	ringSize = ReceiveFrames + SendFrames
	umemSize = ringSize * chunkSize
)

// A step is what a scripted kernel does when kicked.
type step struct {
	take  int // descriptors off the TX ring
	errno unix.Errno
}

// A script stands in for the kernel and a driver, at the far ends of the rings.
type script struct {
	socket     *Socket
	rx         ring.Producer[unix.XDPDesc]
	fill       ring.Consumer[uint64]
	tx         ring.Consumer[unix.XDPDesc]
	completion ring.Producer[uint64]

	txFlags, fillFlags *atomic.Uint32

	steps   []step // the last one repeats
	slow    bool   // completions wait for complete
	removed bool
	napi    bool

	taken        []unix.XDPDesc // and not yet completed
	kicks, wakes int
}

func newScript(t rapid.TB, zeroCopy bool, steps ...step) (k *script, done func()) {
	k = &script{steps: steps}
	s := &Socket{kernel: k, zeroCopy: zeroCopy, fd: -1, whyNoBusyPoll: "it was not asked for"}
	if err := s.umem.mmap(chunkSize, ReceiveFrames); err != nil {
		t.Fatal(err)
	}
	connect(t, &k.rx, &s.rx)
	connect(t, &k.completion, &s.completion)
	k.fillFlags = connect(t, &s.fill, &k.fill)
	k.txFlags = connect(t, &s.tx, &k.tx)
	k.txFlags.Store(unix.XDP_RING_NEED_WAKEUP)
	k.socket = s
	s.stock()
	return k, func() { _ = s.umem.unmap() }
}

// connect joins two ends by a ring whose indices are about to wrap, and returns its flags.
func connect[T uint64 | unix.XDPDesc](t rapid.TB, p *ring.Producer[T], c *ring.Consumer[T]) *atomic.Uint32 {
	layout := ring.Layout{Producer: 0, Consumer: 4, Flags: 8, Slots: 16, Size: ringSize}
	mem := make([]byte, ring.Bytes[T](layout))
	words := (*[3]atomic.Uint32)(unsafe.Pointer(&mem[0]))
	words[0].Store(^uint32(2))
	words[1].Store(^uint32(2))
	var producerErr, consumerErr error
	*p, producerErr = ring.NewProducer[T](mem, layout)
	*c, consumerErr = ring.NewConsumer[T](mem, layout)
	if err := errors.Join(producerErr, consumerErr); err != nil {
		t.Fatal(err)
	}
	return &words[2]
}

func (k *script) kick() unix.Errno {
	now := k.steps[min(k.kicks, len(k.steps)-1)]
	k.kicks++
	for range now.take {
		desc := k.tx.Next()
		if desc == nil {
			break
		}
		k.taken = append(k.taken, *desc)
	}
	k.tx.Release()
	for !k.slow && len(k.taken) > 0 {
		k.complete(0)
	}
	return now.errno
}

func (k *script) wake()         { k.wakes++ }
func (k *script) unbound() bool { return k.removed }

func (k *script) hasNAPI() bool { return k.napi }

func (k *script) complete(i int) {
	k.report(k.taken[i].Addr)
	k.taken = append(k.taken[:i], k.taken[i+1:]...)
}

func (k *script) report(completed uint64) {
	*k.completion.Reserve() = completed
	k.completion.Publish()
}

// arrive receives a frame as the kernel does, and reports whether it found a buffer.
func (k *script) arrive(frame []byte) bool {
	slot := k.fill.Next()
	if slot == nil {
		return false
	}
	addr := *slot + unix.XDP_PACKET_HEADROOM
	k.fill.Release()
	copy(k.socket.umem.frames[addr:], frame)
	k.post(unix.XDPDesc{Addr: addr, Len: uint32(len(frame))})
	return true
}

func (k *script) post(desc unix.XDPDesc) {
	*k.rx.Reserve() = desc
	k.rx.Publish()
}

// queue sends n frames, and leaves the Flush to the test.
func (k *script) queue(t rapid.TB, n int) {
	for range n {
		f, _ := k.socket.Alloc()
		if err := k.socket.Send(f, 100); err != nil {
			t.Fatal(err)
		}
	}
}
