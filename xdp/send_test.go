package xdp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

const all = ringSize

func TestSendtoResults(t *testing.T) {
	const queued = 70
	for _, test := range []struct {
		name              string
		steps             []step
		zeroCopy, removed bool

		kicks, left int
		dropped     uint64
		err         error
	}{
		{name: "all at once", steps: []step{{all, 0}}, kicks: 1},
		{name: "budget", steps: []step{{32, unix.EAGAIN}, {32, unix.EAGAIN}, {32, 0}}, kicks: 3},
		{name: "budget, index moved late", steps: []step{{0, unix.EAGAIN}, {0, unix.EAGAIN}, {all, 0}}, kicks: 3},
		{name: "driver busy", steps: []step{{0, unix.EAGAIN}}, kicks: 3, left: queued},
		{name: "one dropped", steps: []step{{5, unix.EBUSY}, {all, 0}}, kicks: 2, dropped: 1},
		{name: "no carrier", steps: []step{{1, unix.EBUSY}}, kicks: queued, dropped: queued},
		{name: "no buffers", steps: []step{{0, unix.ENOBUFS}}, kicks: 1, left: queued},
		{name: "no memory", steps: []step{{0, unix.ENOMEM}}, kicks: 1, left: queued},
		{name: "interrupted", steps: []step{{0, unix.EINTR}}, kicks: 1, left: queued},
		{name: "link down", steps: []step{{0, unix.ENETDOWN}}, kicks: 1, left: queued},
		{name: "removed", steps: []step{{0, unix.ENXIO}}, removed: true, kicks: 1, left: queued, err: ErrRemoved},
		{name: "unsupported", steps: []step{{0, unix.EOPNOTSUPP}}, kicks: 1, left: queued, err: unix.EOPNOTSUPP},
		{name: "zero-copy", zeroCopy: true, steps: []step{{10, 0}}, kicks: 1, left: queued - 10},
		{name: "zero-copy, busy", zeroCopy: true, steps: []step{{0, unix.EBUSY}}, kicks: 1, left: queued},
		{name: "zero-copy, reconfiguring", zeroCopy: true, steps: []step{{0, unix.ENXIO}}, kicks: 1, left: queued},
		{name: "zero-copy, no program", zeroCopy: true, steps: []step{{0, unix.EINVAL}}, kicks: 1, left: queued, err: unix.EINVAL},
	} {
		t.Run(test.name, func(t *testing.T) {
			k, done := newScript(t, test.zeroCopy, test.steps...)
			defer done()
			k.removed = test.removed
			s := k.socket
			k.queue(t, queued)
			again := s.Flush()
			if k.kicks != test.kicks || s.inFlight != test.left || s.stats.SendDropped != test.dropped || !errors.Is(s.Err(), test.err) {
				t.Fatalf("%d kicks, %d frames left, %d dropped, error %v", k.kicks, s.inFlight, s.stats.SendDropped, s.Err())
			}
			if want := test.left > 0 && test.err == nil; again != want {
				t.Fatalf("Flush reports %v, want %v", again, want)
			}
			k.steps = []step{{all, 0}}
			if s.Flush() || test.err == nil && len(s.umem.free) != SendFrames {
				t.Errorf("once the kernel has recovered, %d of %d frames are free", len(s.umem.free), SendFrames)
			}
		})
	}
}

func TestQueueThatNeverSends(t *testing.T) {
	k, done := newScript(t, false, step{0, 0})
	defer done()
	k.queue(t, 1)
	for i := 0; i < 2*stallKicks && k.socket.Flush(); i++ {
		continue
	}
	if !errors.Is(k.socket.Err(), errStalled) {
		t.Errorf("after %d futile kicks the error is %v", k.kicks, k.socket.Err())
	}
}

func TestKicksWhileAwaitingCompletion(t *testing.T) {
	for _, test := range []struct {
		name     string
		zeroCopy bool
		flags    uint32
		kicks    int
	}{
		{"copy mode needs none", false, unix.XDP_RING_NEED_WAKEUP, 0},
		{"a sleeping driver needs a few", true, unix.XDP_RING_NEED_WAKEUP, 3},
		{"a running driver needs none", true, 0, 0},
	} {
		k, done := newScript(t, test.zeroCopy, step{all, 0})
		k.slow = true
		k.queue(t, 1)
		k.socket.Flush()
		k.kicks = 0
		k.txFlags.Store(test.flags)
		waited := true
		for range 3 * rekickFlushes {
			waited = k.socket.Flush() && waited
		}
		if !waited || k.kicks != test.kicks {
			t.Errorf("%s: Flush reports %v after %d kicks", test.name, waited, k.kicks)
		}
		done()
	}
}

func TestLateAndReorderedCompletions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k, done := newScript(t, true, step{all, 0})
		defer done()
		k.slow = true
		s, serial := k.socket, uint64(0)
		s.umem.free = s.umem.free[:4] // so that frames run out
		outstanding := map[uint64]uint64{}
		t.Repeat(map[string]func(*rapid.T){
			"send": func(t *rapid.T) {
				f, ok := s.Alloc()
				if !ok {
					return
				}
				if _, busy := outstanding[uint64(f.addr)]; busy {
					t.Fatalf("frame %#x was handed out before its completion", f.addr)
				}
				serial++
				outstanding[uint64(f.addr)] = serial
				binary.BigEndian.PutUint64(s.Bytes(f), serial)
				if err := s.Send(f, 8); err != nil {
					t.Fatal(err)
				}
			},
			"complete": func(t *rapid.T) {
				if len(k.taken) == 0 {
					return
				}
				i := rapid.IntRange(0, len(k.taken)-1).Draw(t, "which")
				addr := k.taken[i].Addr
				if got := binary.BigEndian.Uint64(s.umem.frames[addr:]); got != outstanding[addr] {
					t.Fatalf("frame %d was overwritten by %d", outstanding[addr], got)
				}
				delete(outstanding, addr)
				k.complete(i)
			},
			"flush": func(t *rapid.T) {
				if again := s.Flush(); again != (len(outstanding) > 0) || len(s.umem.free) != 4-len(outstanding) {
					t.Fatalf("with %d outstanding, Flush reports %v and %d are free", len(outstanding), again, len(s.umem.free))
				}
			},
		})
	})
}

func TestStrayCompletionsFreeNothing(t *testing.T) {
	k, done := newScript(t, true, step{all, 0})
	defer done()
	k.slow = true
	k.queue(t, 2)
	k.socket.Flush()
	twice := k.taken[0].Addr
	for _, addr := range []uint64{twice, twice, 0, umemSize, 1<<32 + k.taken[1].Addr} {
		k.report(addr)
	}
	if s := k.socket; !s.Flush() || len(s.umem.free) != SendFrames-1 || s.stats.Invalid != 4 {
		t.Errorf("%d frames are free, and %d completions invalid", len(s.umem.free), s.stats.Invalid)
	}
}

func TestSendPadsAndReusesTheWarmestFrame(t *testing.T) {
	k, done := newScript(t, false, step{all, 0})
	defer done()
	k.slow = true
	s := k.socket
	f, _ := s.Alloc()
	frame := s.Bytes(f)
	copy(frame, bytes.Repeat([]byte{0xff}, 100))
	if err := s.Send(f, 20); err != nil {
		t.Fatal(err)
	}
	s.Flush()
	if got := frame[:k.taken[0].Len]; !bytes.Equal(got, append(bytes.Repeat([]byte{0xff}, 20), make([]byte, 40)...)) {
		t.Errorf("the driver got %x", got)
	}
	k.complete(0)
	s.Flush()
	if next, _ := s.Alloc(); next != f {
		t.Errorf("Alloc gave %v, not the frame just completed, %v", next, f)
	}
}

func TestMisuseIsRefused(t *testing.T) {
	k, done := newScript(t, false, step{all, 0})
	defer done()
	s := k.socket
	f, _ := s.Alloc()
	for _, n := range []int{-1, 0, MaxSend + 1} {
		if err := s.Send(f, n); !errors.Is(err, errLength) {
			t.Errorf("sending %d bytes: %v", n, err)
		}
	}
	if err := s.Send(f, MaxSend); err != nil {
		t.Fatal(err)
	}
	for _, notHeld := range []Frame{f, {}} {
		s.Release(notHeld)
		if err := s.Send(notHeld, 100); !errors.Is(err, errNotHeld) || s.Bytes(notHeld) != nil || len(s.umem.free) != SendFrames-1 {
			t.Errorf("%v is still usable: Send gives %v", notHeld, err)
		}
	}
}
