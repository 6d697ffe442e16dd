package atomics

import (
	"bytes"
	"sync"
	"testing"
)

// Each of 200 updates changes the element, at an address that the processor can update atomically or not.
func TestConcurrentUpdatesAreNotLost(t *testing.T) {
	for kind, one := range map[Type]element{
		Uint8: elementOf[uint8](1), Uint32: elementOf[uint32](1), Float64: elementOf[float64](1), Complex128: elementOf[complex128](1),
	} {
		for offset := range 2 {
			o := Operation{Op: Sum, Type: kind, Count: 1}
			memory := make([]byte, 32)[offset:][:o.Size()]
			var seen sync.Map
			var updaters sync.WaitGroup
			for range 4 {
				updaters.Go(func() {
					for range 50 {
						var old element
						o.Apply(memory, one[:o.Size()], old[:o.Size()])
						if _, twice := seen.LoadOrStore(old, true); twice {
							t.Errorf("two updates of type %d at offset %d have found %x", kind, offset, old)
						}
					}
				})
			}
			updaters.Wait()
		}
	}
}

func FuzzParseAndApply(f *testing.F) {
	for op := range ops {
		f.Add(Operation{Op: op, Type: Type(op) % types, Count: 3, Fetch: true}.Word(), []byte("some operands"))
	}
	f.Fuzz(func(t *testing.T, word uint64, seed []byte) {
		o, ok := Parse(word)
		if !ok {
			return
		}
		operands, memory, old := make([]byte, o.OperandsSize()), make([]byte, o.Size()), make([]byte, o.Size())
		copy(operands, seed)
		copy(memory, seed[len(seed)/2:])
		before := bytes.Clone(memory)
		o.Apply(memory, operands, old)
		if !bytes.Equal(old, before) || o.Op == Read && !bytes.Equal(memory, before) || o.Op == Write && !bytes.Equal(memory, operands) {
			t.Errorf("%+v with %x turns %x into %x, and returns %x", o, operands, before, memory, old)
		}
	})
}
