package stream

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func (s *OverflowQueue) memory() (total int) {
	for _, c := range []*chunk{s.front, s.spare} {
		for ; c != nil; c = c.next {
			total += cap(c.bytes)
		}
	}
	return total
}

func TestSpillKeepsFramesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s OverflowQueue
	var want [][]byte
	for i := range 20_000 {
		switch size := random.IntN(1 << random.IntN(17)); {
		case i%100 == 0:
			s.Reserve(size) // and never committed
			s.Trim()
		case random.IntN(2) == 0:
			frame := bytes.Repeat([]byte{byte(i)}, random.IntN(size+1))
			s.Commit(Kind(len(frame)), copy(s.Reserve(size), frame))
			want = append(want, frame)
		case len(want) > 0:
			if kind, frame := s.Front(); kind != Kind(len(want[0])) || !bytes.Equal(frame, want[0]) {
				t.Fatalf("step %d: got kind %d with %d bytes, want %d bytes", i, kind, len(frame), len(want[0]))
			}
			s.Pop()
			want = want[1:]
		}
		if (s.Len() == 0) != (len(want) == 0) {
			t.Fatalf("step %d: Len is %d with %d frames", i, s.Len(), len(want))
		}
	}
}

func TestATrickleDoesNotKeepTheMemoryOfABurst(t *testing.T) {
	var s OverflowQueue
	pass := func(frames int) {
		for range frames {
			s.Commit(KindRecords, len(s.Reserve(1000)))
		}
		for range frames {
			s.Pop()
		}
	}
	pass(10_000)
	if allocs := testing.AllocsPerRun(3, func() { pass(10_000) }); allocs > 0 {
		t.Errorf("a repeated burst allocates %v times", allocs)
	}
	for range 2 {
		s.Trim()
		pass(1)
	}
	if s.memory() > chunkBytes {
		t.Errorf("it keeps %d bytes", s.memory())
	}
}
