package msg

// An Order says which operations wait for the earlier accesses to the same peer. Records are handled in
// order anyway. So only a put whose bytes travel apart from its record, and a get, can be overtaken.
type Order uint8

// The orders.
const (
	SendsAfterPuts Order = 1 << iota
	AccessesAfterPuts
	SendsAfterGets
	WritesAfterGets // puts and atomics
)

// fences counts a sender's unfinished accesses that later operations must not overtake.
type fences struct{ puts, gets int }

// holds reports whether an operation of the given kind must wait.
func (f *fences) holds(k kind, order Order) bool {
	switch {
	case k == kindSend:
		return f.puts > 0 && order&SendsAfterPuts != 0 || f.gets > 0 && order&SendsAfterGets != 0
	case !k.isAccess():
		return false
	}
	return f.puts > 0 && order&AccessesAfterPuts != 0 || f.gets > 0 && order&WritesAfterGets != 0 && k != kindGet
}

// raiseFence is told of an access that could be overtaken.
func (s *sender) raiseFence(op *Op) {
	order := s.peer.engine.limits.Order
	if order == 0 {
		return
	}
	op.fenced = true
	s.fences.count(op.kind, 1)
	if s.fences.holds(kindSend, order) {
		s.closeFastPath()
	}
}

// lowerFence is told that such an access has ended.
func (s *sender) lowerFence(op *Op) {
	s.fences.count(op.kind, -1)
	s.openFastPath()
}

func (f *fences) count(k kind, change int) {
	if k == kindGet {
		f.gets += change
	} else {
		f.puts += change
	}
}
