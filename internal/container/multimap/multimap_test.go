package multimap

import (
	"slices"
	"testing"
)

func TestALoopMayRemoveTheValuesThatItVisits(t *testing.T) {
	m := Map[string, int]{}
	for value := 1; value <= 3; value++ {
		m.Add("key", value)
	}
	m.Remove("key", 4)
	if even := m.Find("key", func(v int) bool { return v%2 == 0 }); even != 2 {
		t.Errorf("the first even value is %d", even)
	}
	var visited, oldest []int
	for _, value := range m["key"] {
		m.Remove("key", value)
		visited = append(visited, value)
		oldest = append(oldest, m.First("key"))
	}
	if !slices.Equal(visited, []int{1, 2, 3}) || !slices.Equal(oldest, []int{2, 3, 0}) || len(m) != 0 {
		t.Errorf("the loop visited %v, the oldest were %v, and %v is left", visited, oldest, m)
	}
}
