package rpc

import "time"

const (
	// A handler that takes longer than slowRun would keep other calls waiting for more than a goroutine switch costs.
	slowRun = 50 * time.Microsecond
	// After a slow run, a method counts as slow for so many quick ones. That doubles if slow
	// runs recur, and halves after as many quick ones again.
	minProbation = 16
	maxProbation = 4096
	// A method's reply buffer halves after replyMemory replies that would have fitted in half.
	replyMemory = 256
	// Package buffer recycles nothing larger, so more room would be allocated for every call, however short its reply.
	maxReplyRoom = 64 << 20
)

// A method is what one dispatcher has learned of a handler.
type method struct {
	handler   Handler
	quickRuns int // in a row
	probation int
	replySize int // the room that its next reply gets
	smallRuns int // in a row
}

func (m *method) mayBeSlow() bool { return m.quickRuns < m.probation }

func (m *method) onRun(took time.Duration, replySize int) {
	m.quickRuns++
	switch {
	case took > slowRun:
		m.quickRuns = 0
		m.probation = min(2*m.probation, maxProbation)
	case m.quickRuns >= 2*m.probation && m.probation > minProbation:
		m.probation /= 2
		m.quickRuns = m.probation
	}

	m.smallRuns++
	if replySize > m.replySize/2 {
		m.replySize = min(max(m.replySize, replySize), maxReplyRoom)
		m.smallRuns = 0
	} else if m.smallRuns == replyMemory {
		m.replySize /= 2
		m.smallRuns = 0
	}
}

// methods finds a dispatcher's methods by name.
type methods struct {
	from   *map[string]Handler
	byName map[string]*method
}

// find starts afresh whenever the server's handlers have changed.
func (t *methods) find(handlers *map[string]Handler, name []byte) *method {
	if handlers != t.from {
		t.from = handlers
		t.byName = map[string]*method{}
		for name, handler := range *handlers {
			t.byName[name] = &method{handler: handler, probation: minProbation}
		}
	}
	return t.byName[string(name)]
}
