package match

import "math/bits"

// An index is a hash table from reduced keys to queues of entries. Go's map would
// do, but it allocates as keys come and go.
type index[E any] struct {
	shape   Shape
	keyOf   func(*E) Key // A link holds no copy of the key, since there may be millions.
	buckets []*link[E]   // Its length is a power of two.
	keys    int
}

// A link is an entry's place in one index.
type link[E any] struct {
	entry      *E
	index      *index[E]
	next, prev *link[E] // a ring of the links with this key, by age
	chain      *link[E] // in the oldest of a ring: the oldest of the bucket's next ring
	sibling    *link[E] // the entry's place in another index
}

const (
	minBuckets = 16
	// keptBuckets is how many buckets an empty index may keep.
	keptBuckets = 1 << 14
)

func newIndex[E any](shape Shape, keyOf func(*E) Key) *index[E] {
	return &index[E]{shape: shape, keyOf: keyOf, buckets: make([]*link[E], minBuckets)}
}

func hash(k Key) uint64 {
	const odd1, odd2 = 0x9e3779b97f4a7c15, 0xd6e8feb86659fd93
	high, low := bits.Mul64(k.Tag^odd2, odd1)
	high, low = bits.Mul64(high^low^uint64(k.Peer)<<32^uint64(k.Space), odd2)
	return high ^ low
}

// find returns the pointer that holds, or would hold, the oldest link whose key is k
// in all that the shape regards.
func (x *index[E]) find(k Key) **link[E] {
	k = x.shape.reduce(k)
	at := &x.buckets[hash(k)&uint64(len(x.buckets)-1)]
	for *at != nil && x.shape.reduce(x.keyOf((*at).entry)) != k {
		at = &(*at).chain
	}
	return at
}

// oldest returns the oldest entry whose key is k in all that the shape regards.
func (x *index[E]) oldest(k Key) *E {
	if l := *x.find(k); l != nil {
		return l.entry
	}
	return nil
}

// add makes an entry the newest of its key, and reports whether it is the only one.
func (x *index[E]) add(l *link[E], entry *E) (alone bool) {
	l.entry = entry
	l.index = x
	at := x.find(x.keyOf(entry))
	if oldest := *at; oldest != nil {
		l.insertAfter(oldest.prev)
		return false
	}
	l.next = l
	l.prev = l
	*at = l
	x.keys++
	if x.keys > len(x.buckets) {
		x.grow()
	}
	return true
}

// move puts l behind another link of its key or, if that is nil, before all of them.
func (x *index[E]) move(l, behind *link[E]) {
	at := x.find(x.keyOf(l.entry))
	oldest := *at
	if oldest == l {
		return
	}
	l.leaveRing()
	if behind != nil {
		l.insertAfter(behind)
		return
	}
	l.insertAfter(oldest.prev)
	l.chain = oldest.chain
	oldest.chain = nil
	*at = l
}

// remove takes a link out. If that makes another entry the oldest of its key, it returns that.
func (x *index[E]) remove(l *link[E]) (successor *E) {
	at := x.find(x.keyOf(l.entry))
	switch {
	case l.next == l:
		*at = l.chain
		x.keys--
	case *at == l:
		*at = l.next
		l.next.chain = l.chain
		successor = l.next.entry
	}
	l.leaveRing()
	*l = link[E]{sibling: l.sibling}
	if x.keys == 0 && len(x.buckets) > keptBuckets {
		x.buckets = make([]*link[E], minBuckets)
	}
	return successor
}

func (l *link[E]) insertAfter(other *link[E]) {
	l.prev = other
	l.next = other.next
	l.next.prev = l
	other.next = l
}

func (l *link[E]) leaveRing() {
	l.prev.next = l.next
	l.next.prev = l.prev
}

func (x *index[E]) grow() {
	old := x.buckets
	x.buckets = make([]*link[E], 2*len(old))
	for _, l := range old {
		for l != nil {
			next := l.chain
			l.chain = nil
			*x.find(x.keyOf(l.entry)) = l
			l = next
		}
	}
}
