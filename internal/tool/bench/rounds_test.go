package bench

import (
	"io"
	"reflect"
	"slices"
	"testing"
)

func TestAlternateRotatesAndSkipsTheAbsent(t *testing.T) {
	h := &Harness{Config: Config{Rounds: 3, Progress: io.Discard}, absent: map[Contender]string{}}
	var order string
	rounds, err := alternate(h, []string{"a", "b", "c"}, func(name string) (int, error) {
		order += name
		if name == "c" {
			return 0, absence("not installed")
		}
		return h.round, nil
	})
	if err != nil || order != "abcbaab" || h.absent["c"] != "not installed" {
		t.Errorf("ran %s, with %v absent: %v", order, h.absent, err)
	}
	if want := [][]int{{0, 1, 2}, {0, 1, 2}, nil}; !reflect.DeepEqual(rounds, want) {
		t.Errorf("the results are %v, want %v", rounds, want)
	}
}

func TestSummarizeReducesEachKindOfField(t *testing.T) {
	type row struct {
		Label   int
		Figure  float64
		Tail    float64 `json:"tail,omitzero"`
		Longest float64 `rounds:"max"`
		Samples int     `rounds:"sum"`
		Counter uint64
	}
	got := summarize([][]row{
		{{Label: 8, Figure: 9, Tail: 5, Longest: 1, Samples: 1, Counter: 10}},
		{{Label: 8, Figure: 0, Tail: 0, Longest: 7, Samples: 2, Counter: 20}},
		{{Label: 8, Figure: 2, Tail: 6, Longest: 2, Samples: 3, Counter: 30}},
	})
	if want := []row{{Label: 8, Figure: 2, Longest: 7, Samples: 6, Counter: 60}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
