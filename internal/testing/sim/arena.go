package sim

import "sync"

// arenaSize holds the buffers of nearly every scenario.
const arenaSize = 16 << 20

// An arena lends buffers until the end of a run, so that the next run can use the same memory.
// No byte is lent twice in one run, so a late write still shows. A nil or full arena allocates.
type arena struct {
	memory []byte
	used   int
}

var arenas = sync.Pool{New: func() any { return &arena{memory: make([]byte, arenaSize)} }}

func newArena() *arena { return arenas.Get().(*arena) }

// release ends the loan of every buffer.
func (a *arena) release() {
	a.used = 0
	arenas.Put(a)
}

// take returns a buffer that the caller must fill.
func (a *arena) take(size int) []byte {
	if a == nil || a.used+size > len(a.memory) {
		return make([]byte, size)
	}
	b := a.memory[a.used:][:size:size]
	a.used += (size + 7) &^ 7
	return b
}

func (a *arena) clone(b []byte) []byte {
	c := a.take(len(b))
	copy(c, b)
	return c
}

func (a *arena) spoiled(size int) []byte {
	b := a.take(size)
	spoil(b)
	return b
}

// content is Content in a buffer of the arena's.
func (a *arena) content(serial uint64, size int) []byte {
	b := a.take(size)
	fillContent(b, serial)
	return b
}
