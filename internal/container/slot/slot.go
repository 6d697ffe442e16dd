// Package slot hands out numbers for pointers. A number can cross the network or
// outlive its object: once removed, it finds nothing.
package slot

// An ID is an index in the low half and a generation in the high half. It is never zero.
type ID uint64

// A Table is empty when zero.
type Table[T any] struct {
	// Salt makes it unlikely that an ID of another table finds anything in this one.
	Salt  uint16
	slots []entry[T]
	free  []uint32
}

type entry[T any] struct {
	value      *T
	generation uint32
}

// Add stores value and returns its number.
func (t *Table[T]) Add(value *T) ID {
	if len(t.free) == 0 {
		t.free = append(t.free, uint32(len(t.slots)))
		t.slots = append(t.slots, entry[T]{generation: uint32(t.Salt)<<15 | 1})
	}
	index := t.free[len(t.free)-1]
	t.free = t.free[:len(t.free)-1]
	t.slots[index].value = value
	return ID(t.slots[index].generation)<<32 | ID(index)
}

// Get returns what id stands for, or nil.
func (t *Table[T]) Get(id ID) *T {
	if index := uint32(id); int(index) < len(t.slots) && t.slots[index].generation == uint32(id>>32) {
		return t.slots[index].value
	}
	return nil
}

// Replace has id, which is in use, stand for another value.
func (t *Table[T]) Replace(id ID, value *T) { t.slots[uint32(id)].value = value }

// Remove forgets id, if it is in use.
func (t *Table[T]) Remove(id ID) {
	if t.Get(id) == nil {
		return
	}
	e := &t.slots[uint32(id)]
	e.value = nil
	// A slot whose generations have run out is retired, so that no ID ever repeats.
	e.generation++
	if e.generation != 0 {
		t.free = append(t.free, uint32(id))
	}
}
