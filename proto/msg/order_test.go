package msg

import (
	"fmt"
	"testing"

	"github.com/xnic-net/xnic/proto/atomics"
)

// Only records are delivered at first, so whatever is not held overtakes the long access before it.
func TestEachOrderHoldsOnlyWhatItNames(t *testing.T) {
	at := Remote{Handle: KeyHandle(1)}
	start := map[string]func(e *Engine, size int) *Op{
		"send": func(e *Engine, _ int) *Op { return e.Send(Envelope{}, nil) },
		"put":  func(e *Engine, size int) *Op { return e.Put(at, make([]byte, size)) },
		"get":  func(e *Engine, size int) *Op { return e.Get(at, make([]byte, size)) },
		"atomic": func(e *Engine, _ int) *Op {
			return e.Atomic(at, atomics.Operation{Op: atomics.Sum, Count: 1}, []byte{1}, nil)
		},
	}
	heldBy := map[[2]string]Order{
		{"put", "send"}: SendsAfterPuts, {"put", "put"}: AccessesAfterPuts,
		{"put", "get"}: AccessesAfterPuts, {"put", "atomic"}: AccessesAfterPuts,
		{"get", "send"}: SendsAfterGets, {"get", "put"}: WritesAfterGets,
		{"get", "get"}: 0, {"get", "atomic"}: WritesAfterGets,
	}
	for pair, holder := range heldBy {
		for _, order := range []Order{0, SendsAfterPuts, AccessesAfterPuts, SendsAfterGets, WritesAfterGets} {
			t.Run(fmt.Sprint(pair, order), func(t *testing.T) {
				limits := DefaultLimits()
				limits.Order = order
				w, a, b := twoRanks(limits)
				if err := b.RegisterKey(1, make([]byte, bulkSize), Read|Write); err != nil {
					t.Fatal(err)
				}
				first := start[pair[0]](a, bulkSize)
				w.deliverRecords()
				second := start[pair[1]](a, 1)
				w.deliverRecords()
				if held := order&holder != 0; first.Done() || second.Done() == held {
					t.Fatalf("done is %v for the first and %v for the second", first.Done(), second.Done())
				}
				w.playUntil(first)
				w.deliverRecords()
				wantResult(t, first, nil)
				wantResult(t, second, nil)
				if !a.SendNow(Envelope{}, nil) {
					t.Error("short messages no longer leave at once")
				}
			})
		}
	}
}
