package xdp

import (
	"bytes"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

func TestHeldFrameOutlastsManyLaps(t *testing.T) {
	k, done := newScript(t, false)
	defer done()
	s := k.socket
	var held, passing [1]Frame
	k.arrive([]byte("held"))
	s.Receive(held[:])
	for i := range 3 * ringSize {
		want := fmt.Append(nil, "frame ", i)
		if !k.arrive(want) || s.Receive(passing[:]) != 1 || !bytes.Equal(s.Bytes(passing[0]), want) {
			t.Fatalf("frame %d was lost or changed", i)
		}
		s.Release(passing[0])
	}
	if got := s.Bytes(held[0]); string(got) != "held" {
		t.Errorf("the held frame now reads %q", got)
	}
	waiting := 0
	for k.arrive([]byte("waits")) {
		waiting++
	}
	if waiting < Backlog {
		t.Errorf("%d frames can wait, want %d", waiting, Backlog)
	}
}

func TestDriverOutOfBuffersIsWoken(t *testing.T) {
	k, done := newScript(t, true)
	defer done()
	s := k.socket
	for k.arrive([]byte("x")) {
		continue
	}
	frames := make([]Frame, ringSize)
	if n := s.Receive(frames); n != ReceiveFrames || s.Receive(nil) != 0 || k.wakes != 0 {
		t.Fatalf("received %d frames, with %d wake-ups unasked", n, k.wakes)
	}
	k.fillFlags.Store(unix.XDP_RING_NEED_WAKEUP)
	s.Release(frames[0])
	s.Receive(frames)
	if k.wakes != 1 || !k.arrive([]byte("x")) {
		t.Errorf("after %d wake-ups the driver has no buffer", k.wakes)
	}
}

func TestEmptyReceiveLeavesNothingForPoll(t *testing.T) {
	k, done := newScript(t, false)
	defer done()
	var frames [4]Frame
	k.arrive([]byte("x"))
	if k.socket.Receive(frames[:]) != 1 || k.socket.Receive(frames[:]) != 0 || k.rx.Unconsumed() != 0 {
		t.Errorf("the kernel still sees %d frames unread", k.rx.Unconsumed())
	}
}

func TestInvalidDescriptorsAreSkipped(t *testing.T) {
	k, done := newScript(t, true)
	defer done()
	invalid := []unix.XDPDesc{
		{Addr: umemSize, Len: 60},
		{Addr: 1 << 32, Len: 60},
		{Addr: ReceiveFrames * chunkSize, Len: 60}, // on the free list
		{Addr: *k.fill.Next(), Len: 0},
		{Addr: *k.fill.Next() + unix.XDP_PACKET_HEADROOM, Len: MaxReceive + 1},
	}
	k.fill.Release()
	for _, desc := range invalid {
		k.post(desc)
	}
	k.arrive([]byte("good"))
	var frames [8]Frame
	s := k.socket
	if n := s.Receive(frames[:]); n != 1 || string(s.Bytes(frames[0])) != "good" || s.stats.Invalid != uint64(len(invalid)) {
		t.Errorf("received %d frames, and counted %d invalid", n, s.stats.Invalid)
	}
}

func TestEchoedFrameReturnsToTheFillRing(t *testing.T) {
	k, done := newScript(t, false, step{all, 0})
	defer done()
	s := k.socket
	var frames [1]Frame
	for i := range 2 * ringSize {
		if !k.arrive([]byte("echo")) || s.Receive(frames[:]) != 1 || s.Send(frames[0], 4) != nil || s.Flush() {
			t.Fatalf("echo %d failed", i)
		}
	}
	if len(s.umem.free) != SendFrames {
		t.Errorf("the free list has %d frames, want %d", len(s.umem.free), SendFrames)
	}
}

func TestBusyPollingStartsWithTheFirstFrame(t *testing.T) {
	k, done := newScript(t, true)
	defer done()
	s, frames := k.socket, make([]Frame, 1)
	s.whyNoBusyPoll = ""
	s.Receive(frames)
	before := k.wakes
	k.napi = true
	k.arrive(make([]byte, 60))
	s.Receive(frames)
	s.Receive(frames)
	if before != 0 || k.wakes != 1 {
		t.Errorf("an empty ring ran the driver %d times before the first frame, and %d times in all", before, k.wakes)
	}
}

func TestRoomCountsFramesThatWaitOrAreHeld(t *testing.T) {
	k, done := newScript(t, true)
	defer done()
	s, frames := k.socket, make([]Frame, 4)
	for range 10 {
		k.arrive(make([]byte, 60))
	}
	s.Receive(frames)
	s.Release(frames[0])
	if got := s.Room(); got != ZeroCopyBacklog-9 {
		t.Errorf("with 6 frames waiting and 3 held, the room is %d of %d", got, ZeroCopyBacklog)
	}
}

func TestThePoolGrowsOnlyForALargeRing(t *testing.T) {
	for ring, want := range map[int]int{0: 3072, 256: 3072, 1024: 3072, 2048: 4096, 8160: 10208} {
		cfg := Config{CardRing: ring}
		got := cfg.receiveFrames(unix.XDP_ZEROCOPY)
		if got != want || got-ZeroCopyBacklog < ring || cfg.receiveFrames(unix.XDP_COPY) != ReceiveFrames {
			t.Errorf("a ring of %d gets %d frames, want %d", ring, got, want)
		}
	}
}
