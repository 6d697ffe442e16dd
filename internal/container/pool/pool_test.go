package pool

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEachObjectHasOneHolder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p Pool[int]
		var held, returned []*int
		t.Repeat(map[string]func(*rapid.T){
			"get": func(t *rapid.T) {
				object := p.Get()
				switch i := slices.Index(returned, object); {
				case slices.Contains(held, object):
					t.Fatal("got an object that is in use")
				case i >= 0:
					returned = slices.Delete(returned, i, i+1)
				case len(returned) > 0 || *object != 0:
					t.Fatalf("got a new object of value %d, with %d to reuse", *object, len(returned))
				}
				*object = 1
				held = append(held, object)
			},
			"put": func(t *rapid.T) {
				if len(held) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(held)-1).Draw(t, "object")
				p.Put(held[i])
				returned = append(returned, held[i])
				held = slices.Delete(held, i, i+1)
			},
			"": func(t *rapid.T) {
				if p.Out != len(held) {
					t.Fatalf("Out is %d, want %d", p.Out, len(held))
				}
			},
		})
	})
}

func TestABurstIsNotKept(t *testing.T) {
	var p Pool[int]
	burst := make([]*int, 2*keep)
	for i := range burst {
		burst[i] = p.Get()
	}
	for _, object := range burst {
		p.Put(object)
	}
	if len(p.free) != keep || p.Out != 0 {
		t.Errorf("%d kept and %d out, want %d and 0", len(p.free), p.Out, keep)
	}
}
