package slot

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestTableBehavesLikeAMapWithFreshKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table[int]
		model, mostAtOnce := map[ID]*int{}, 0
		issued := []ID{0}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				value := new(int)
				id := table.Add(value)
				if slices.Contains(issued, id) {
					t.Fatalf("id %#x is zero, or was given out before", id)
				}
				model[id] = value
				issued = append(issued, id)
				mostAtOnce = max(mostAtOnce, len(model))
				if len(table.slots) != mostAtOnce {
					t.Fatalf("%d slots for at most %d values", len(table.slots), mostAtOnce)
				}
			},
			"remove": func(t *rapid.T) {
				id := rapid.SampledFrom(issued).Draw(t, "id")
				table.Remove(id)
				delete(model, id)
			},
			"": func(t *rapid.T) {
				for _, id := range issued {
					for _, id := range []ID{id, id + 1<<32, id | math.MaxUint32} {
						if got := table.Get(id); got != model[id] {
							t.Fatalf("id %#x finds %p, want %p", id, got, model[id])
						}
					}
				}
			},
		})
	})
}

func TestASlotRetiresAfterItsLastGeneration(t *testing.T) {
	var table Table[int]
	first := table.Add(new(int))
	table.Remove(first)
	table.slots[0].generation = math.MaxUint32
	last := table.Add(new(int))
	table.Remove(last)
	if next := table.Add(new(int)); uint32(next) == uint32(last) {
		t.Errorf("id %#x reuses the slot of %#x", next, last)
	}
	for _, id := range []ID{0, first, last} {
		if table.Get(id) != nil {
			t.Errorf("id %#x finds a value", id)
		}
	}
}
