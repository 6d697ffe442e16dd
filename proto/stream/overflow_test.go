package stream

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func (q *OverflowQueue) memory() (total int) {
	for _, c := range []*chunk{q.front, q.spare} {
		for ; c != nil; c = c.next {
			total += cap(c.bytes)
		}
	}
	return total
}

func TestOverflowQueueKeepsFramesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q OverflowQueue
	var want [][]byte
	for i := range 20_000 {
		switch size := random.IntN(1 << random.IntN(17)); {
		case i%100 == 0:
			q.Reserve(size) // and never committed
			q.Trim()
		case random.IntN(2) == 0:
			frame := bytes.Repeat([]byte{byte(i)}, random.IntN(size+1))
			q.Commit(Kind(len(frame)), copy(q.Reserve(size), frame))
			want = append(want, frame)
		case len(want) > 0:
			if kind, frame := q.Front(); kind != Kind(len(want[0])) || !bytes.Equal(frame, want[0]) {
				t.Fatalf("step %d: got kind %d with %d bytes, want %d bytes", i, kind, len(frame), len(want[0]))
			}
			q.Pop()
			want = want[1:]
		}
		if (q.Len() == 0) != (len(want) == 0) {
			t.Fatalf("step %d: Len is %d with %d frames", i, q.Len(), len(want))
		}
	}
}

func TestLightTrafficDoesNotKeepTheMemoryOfABurst(t *testing.T) {
	var q OverflowQueue
	pass := func(frames int) {
		for range frames {
			q.Commit(KindRecords, len(q.Reserve(1000)))
		}
		for range frames {
			q.Pop()
		}
	}
	pass(10_000)
	if allocs := testing.AllocsPerRun(3, func() { pass(10_000) }); allocs > 0 {
		t.Errorf("a repeated burst allocates %v times", allocs)
	}
	for range 2 {
		q.Trim()
		pass(1)
	}
	if q.memory() > chunkBytes {
		t.Errorf("it keeps %d bytes", q.memory())
	}
}

func TestTrimKeepsTheChunksInUse(t *testing.T) {
	var s OverflowQueue
	burst := func() {
		for range 10 {
			s.Commit(KindRecords, len(s.Reserve(16<<10)))
		}
		for range 10 {
			s.Pop()
		}
	}
	periods := func() {
		for range 4 {
			burst()
			burst()
			s.Trim()
		}
	}
	periods()
	if allocs := testing.AllocsPerRun(3, periods); allocs > 0 {
		t.Errorf("a steady load allocates %v times", allocs)
	}
}
