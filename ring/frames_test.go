package ring

import (
	"bytes"
	"runtime"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func newFrames(t interface{ Fatal(...any) }) (*FrameWriter, *FrameReader) {
	words := make([]uint64, FramesBytes/8)
	mem := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), FramesBytes)
	w, err := NewFrameWriter(mem)
	if err != nil {
		t.Fatal(err)
	}
	r, _ := NewFrameReader(mem)
	return w, r
}

func TestNilChecksReadNoLineThatIsWritten(t *testing.T) {
	var m frameMemory
	if first := min(unsafe.Offsetof(m.consumed), unsafe.Offsetof(m.asleep), unsafe.Offsetof(m.blocked)); first < slotBytes {
		t.Errorf("a shared word lies at offset %d", first)
	}
}

func TestFramesBytesIsTheSizeOfTheLayout(t *testing.T) {
	if size := unsafe.Sizeof(frameMemory{}); size != FramesBytes {
		t.Errorf("the layout has %d bytes, and FramesBytes is %d", size, FramesBytes)
	}
	if _, err := NewFrameReader(make([]byte, FramesBytes-1)); err == nil {
		t.Error("memory that is too short was accepted")
	}
}

func TestFramesAreAQueue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, r := newFrames(t)
		// Near the wrap of the stamps.
		w.written, w.consumed, r.read = 1<<26-40, 1<<26-40, 1<<26-40
		r.Release()
		for i := range w.memory.slots {
			w.memory.slots[i].head.Store(1 << 63)
		}
		var queue [][]byte
		sizes := rapid.SampledFrom([]int{0, 1, inlineBytes, inlineBytes + 1, 5000, 40_000, MaxFrame})
		for i := range 300 {
			if rapid.IntRange(0, 2).Draw(t, "action") > 0 {
				frame, bulk := bytes.Repeat([]byte{byte(i)}, sizes.Draw(t, "size")), rapid.Bool().Draw(t, "bulk")
				if room := w.Reserve(len(frame), bulk); room != nil {
					w.Commit(uint8(len(frame)), copy(room, frame))
					queue = append(queue, frame)
				} else if len(queue) == 0 {
					t.Fatalf("an empty ring has no room for %d bytes", len(frame))
				}
				continue
			}
			kind, frame, ok := r.Next()
			if ok != (len(queue) > 0) || ok && (!bytes.Equal(frame, queue[0]) || kind != uint8(len(frame))) {
				t.Fatalf("read %v, kind %d, %d bytes, with %d frames queued", ok, kind, len(frame), len(queue))
			}
			if r.Release(); ok {
				queue = queue[1:]
			}
		}
	})
}

func TestPrefetchChangesNoFrame(t *testing.T) {
	w, r := newFrames(t)
	for i := range FrameSlots {
		size := 1 + i%inlineBytes
		w.Reserve(size, false)[size-1] = byte(i)
		w.Prefetch(size)
		w.Commit(0, size)
	}
	for i := range FrameSlots {
		_, frame, _ := r.Next()
		if len(frame) != 1+i%inlineBytes || frame[len(frame)-1] != byte(i) {
			t.Fatalf("frame %d is %v", i, frame)
		}
	}
}

func TestBulkLeavesRoomForOtherFrames(t *testing.T) {
	for _, size := range []int{8, 1000, 16 << 10} {
		w, _ := newFrames(t)
		for w.Reserve(size, true) != nil {
			w.Commit(0, size)
		}
		if w.Reserve(9000, false) == nil {
			t.Errorf("bulk frames of %d bytes have filled the ring", size)
		}
	}
}

func TestNoWakeUpIsLost(t *testing.T) {
	const frames = 100_000
	w, r := newFrames(t)
	doorbell := make(chan struct{}, frames)
	go func() {
		for i := range frames {
			for w.Reserve(200, false) == nil {
				runtime.Gosched()
			}
			if w.Reserve(200, false)[199] = byte(i); w.Commit(0, 200) {
				doorbell <- struct{}{}
			}
		}
	}()
	for i := 0; i < frames; {
		if _, frame, ok := r.Next(); ok {
			if frame[199] != byte(i) {
				t.Fatalf("frame %d ends with %d", i, frame[199])
			}
			r.Release()
			i++
		} else if r.SetAsleep(true); !r.Ready() {
			<-doorbell
		}
	}
}

// FuzzFrameMemory has the other end write anything at all.
func FuzzFrameMemory(f *testing.F) {
	f.Add(uint64(1<<stampShift|inArena|4095<<offsetShift|sizeMask), uint64(7))
	f.Add(uint64(1<<stampShift|inlineBytes+1), uint64(1))
	f.Fuzz(func(t *testing.T, head, consumed uint64) {
		w, r := newFrames(t)
		w.Reserve(1000, false)
		w.Commit(0, 1000)
		w.memory.slots[0].head.Store(head)
		w.memory.consumed.Store(consumed)
		if _, frame, ok := r.Next(); len(frame) > MaxFrame || r.Ready() && !ok && !r.Broken {
			t.Errorf("read %d bytes, %v", len(frame), ok)
		}
		if n := w.Consumed(); n > 1 || w.Broken != (consumed > 1) {
			t.Errorf("%d frames are consumed, and Broken is %v", n, w.Broken)
		}
	})
}
