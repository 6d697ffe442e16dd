package match

// Discards counts the messages that are to be dropped before any receive sees them. A count
// takes 16 bytes. The counts lie in two generations, and the old one is forgotten when the
// young one is full, so that messages which never come hold bounded memory.
type Discards struct {
	young, old map[int]counts // by peer
	added      int            // to young
}

// counts is keyed by a tag in halves and a space, since a Key would double its size.
type counts map[[3]uint32]uint32

func countKey(k Key) [3]uint32 { return [3]uint32{uint32(k.Tag), uint32(k.Tag >> 32), k.Space} }

// Add counts one more message with a key. At least generationSize later ones are added before it is forgotten.
func (d *Discards) Add(k Key, generationSize int) {
	if d.young == nil || d.added >= generationSize {
		*d = Discards{young: map[int]counts{}, old: d.young}
	}
	if d.young[k.Peer] == nil {
		d.young[k.Peer] = counts{}
	}
	d.young[k.Peer][countKey(k)]++
	d.added++
}

// Empty reports whether no count is left.
func (d *Discards) Empty() bool { return len(d.young)+len(d.old) == 0 }

// Has reports whether a key has a count.
func (d *Discards) Has(k Key) bool { return !d.Empty() && d.has(k) }

func (d *Discards) has(k Key) bool {
	key := countKey(k)
	return d.old[k.Peer][key] > 0 || d.young[k.Peer][key] > 0
}

// Take uses up one count for a key, if there is one.
func (d *Discards) Take(k Key) bool { return !d.Empty() && (take(d.old, k) || take(d.young, k)) }

func take(generation map[int]counts, k Key) bool {
	ofPeer, key := generation[k.Peer], countKey(k)
	switch {
	case ofPeer[key] == 0:
		return false
	case ofPeer[key] > 1:
		ofPeer[key]--
	case len(ofPeer) > 1:
		delete(ofPeer, key)
	default:
		delete(generation, k.Peer)
	}
	return true
}

// Forget drops the counts of a peer.
func (d *Discards) Forget(peer int) {
	delete(d.young, peer)
	delete(d.old, peer)
}
