// Package pool recycles objects, so that a steady load allocates nothing.
//
// Objects are allocated one by one and only so many are kept. The garbage
// collector thus takes back what a burst needed, and what a caller never returns.
package pool

// keep is how many unused objects a pool holds on to.
const keep = 1 << 14

// A Pool is empty when zero. It is not safe for concurrent use.
type Pool[T any] struct {
	// Out counts the objects that were taken and not put back.
	Out  int
	free []*T
}

// Get returns a zero object, or one as it was put back.
func (p *Pool[T]) Get() *T {
	p.Out++
	last := len(p.free) - 1
	if last < 0 {
		return new(T)
	}
	object := p.free[last]
	p.free[last] = nil
	p.free = p.free[:last]
	return object
}

// Put takes an object back.
func (p *Pool[T]) Put(object *T) {
	p.Out--
	if len(p.free) < keep {
		p.free = append(p.free, object)
	}
}
