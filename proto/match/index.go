package match

import "math/bits"

// An index is a hash table from reduced keys to queues of entries. Go's map would
// do, but it allocates as keys come and go.
type index[E any] struct {
	shape   Shape
	buckets []*link[E] // its length is a power of two
	keys    int
}

// A link is an entry's place in one index.
type link[E any] struct {
	entry      *E
	index      *index[E]
	key        Key
	next, prev *link[E] // a ring of the links with this key, by age
	chain      *link[E] // in the oldest of a ring: the oldest of the bucket's next ring
	sibling    *link[E] // the entry's place in another index
}

const minBuckets = 16

func newIndex[E any](shape Shape) *index[E] {
	return &index[E]{shape: shape, buckets: make([]*link[E], minBuckets)}
}

func hash(k Key) uint64 {
	const odd1, odd2 = 0x9e3779b97f4a7c15, 0xd6e8feb86659fd93
	high, low := bits.Mul64(k.Tag^odd2, odd1)
	high, low = bits.Mul64(high^low^uint64(k.Peer)<<32^uint64(k.Space), odd2)
	return high ^ low
}

// find returns the pointer that holds, or would hold, the oldest link with key k.
func (x *index[E]) find(k Key) **link[E] {
	at := &x.buckets[hash(k)&uint64(len(x.buckets)-1)]
	for *at != nil && (*at).key != k {
		at = &(*at).chain
	}
	return at
}

// oldest returns the oldest entry whose key is k in all that the shape regards.
func (x *index[E]) oldest(k Key) *E {
	if l := *x.find(x.shape.reduce(k)); l != nil {
		return l.entry
	}
	return nil
}

func (x *index[E]) add(l *link[E], entry *E, k Key) {
	l.entry, l.index, l.key, l.chain = entry, x, x.shape.reduce(k), nil
	at := x.find(l.key)
	if first := *at; first != nil {
		l.prev, l.next = first.prev, first
		l.prev.next, first.prev = l, l
		return
	}
	l.next, l.prev, *at = l, l, l
	if x.keys++; x.keys > len(x.buckets) {
		x.grow()
	}
}

func (x *index[E]) remove(l *link[E]) {
	at := x.find(l.key)
	switch {
	case l.next == l:
		*at = l.chain
		x.keys--
	case *at == l:
		*at, l.next.chain = l.next, l.chain
	}
	l.prev.next, l.next.prev = l.next, l.prev
	l.entry, l.index, l.next, l.prev, l.chain = nil, nil, nil, nil, nil
}

func (x *index[E]) grow() {
	old := x.buckets
	x.buckets = make([]*link[E], 2*len(old))
	for _, l := range old {
		for l != nil {
			next := l.chain
			l.chain, *x.find(l.key) = nil, l
			l = next
		}
	}
}
