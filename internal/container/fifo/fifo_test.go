package fifo

import (
	"testing"

	"pgregory.net/rapid"
)

func TestQueueBehavesLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var model []int
		next := 1
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range rapid.IntRange(1, 9).Draw(t, "count") {
					q.Push(next)
					model = append(model, next)
					next++
				}
			},
			"pop": func(t *rapid.T) {
				for range rapid.IntRange(0, len(model)).Draw(t, "count") {
					if got := q.Pop(); got != model[0] {
						t.Fatalf("popped %d, want %d", got, model[0])
					}
					model = model[1:]
				}
			},
			"": func(t *rapid.T) {
				if q.Len() != len(model) {
					t.Fatalf("length %d, want %d", q.Len(), len(model))
				}
				for i, want := range model {
					if got := *q.At(i); got != want {
						t.Fatalf("item %d is %d, want %d", i, got, want)
					}
				}
			},
		})
	})
}

func TestPopLetsGoOfTheItem(t *testing.T) {
	var q Queue[*int]
	q.Push(new(int))
	place := q.At(0)
	q.Pop()
	if *place != nil {
		t.Error("the ring still points to the item, which keeps it from the collector")
	}
}

func TestSteadyUseDoesNotAllocate(t *testing.T) {
	var q Queue[int]
	allocs := testing.AllocsPerRun(10, func() {
		for i := range 100 {
			q.Push(i)
		}
		for range 100 {
			q.Pop()
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations, want none", allocs)
	}
}
