package sim

import "time"

type event struct {
	at    time.Duration
	order uint64
	run   func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || e.at == other.at && e.order < other.order
}

// An eventHeap is a binary heap with the next event first. Package container/heap allocates for
// each event, and took an eighth of a run's time.
type eventHeap struct {
	due   []event
	added uint64
}

func (h *eventHeap) push(at time.Duration, run func()) {
	h.added++
	e := event{at: at, order: h.added, run: run}
	h.due = append(h.due, e)
	hole := len(h.due) - 1
	for hole > 0 {
		parent := (hole - 1) / 2
		if !e.before(&h.due[parent]) {
			break
		}
		h.due[hole] = h.due[parent]
		hole = parent
	}
	h.due[hole] = e
}

func (h *eventHeap) pop() event {
	first := h.due[0]
	size := len(h.due) - 1
	last := h.due[size]
	hole := 0
	for child := 1; child < size; child = 2*hole + 1 {
		if child+1 < size && h.due[child+1].before(&h.due[child]) {
			child++
		}
		if !h.due[child].before(&last) {
			break
		}
		h.due[hole] = h.due[child]
		hole = child
	}
	h.due[hole] = last
	h.due = h.due[:size]
	return first
}
