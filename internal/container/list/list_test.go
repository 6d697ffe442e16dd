package list

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type item struct {
	number int
	node   Node[item]
}

func numbers(l *List[item]) (all []int) {
	for it := l.Front(); it != nil; it = it.node.Next() {
		all = append(all, it.number)
	}
	return all
}

func TestListsBehaveLikeSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var items [8]item
		var lists [2]List[item]
		var models [2][]int
		takeOne := func(t *rapid.T) *item {
			i := rapid.IntRange(0, len(items)-1).Draw(t, "item")
			for l := range models {
				models[l] = slices.DeleteFunc(models[l], func(n int) bool { return n == i })
			}
			items[i].number = i
			return &items[i]
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				it, l := takeOne(t), rapid.IntRange(0, 1).Draw(t, "list")
				lists[l].PushBack(&it.node, it)
				models[l] = append(models[l], it.number)
			},
			"unlink": func(t *rapid.T) { takeOne(t).node.Unlink() },
			"": func(t *rapid.T) {
				for l, want := range models {
					if got := numbers(&lists[l]); !slices.Equal(got, want) || lists[l].Len() != len(want) {
						t.Fatalf("list %d is %v with length %d, want %v", l, got, lists[l].Len(), want)
					}
				}
				for i := range items {
					if want := slices.Contains(slices.Concat(models[:]...), i); items[i].node.Linked() != want {
						t.Fatalf("item %d: Linked is not %v", i, want)
					}
				}
			},
		})
	})
}
