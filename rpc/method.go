package rpc

import "time"

const (
	// A handler that takes longer than slowRun would keep other calls waiting for more than a goroutine switch costs.
	slowRun = 50 * time.Microsecond
	// A slow run makes its method count as slow for one quick run in each handOffCost of the delay that it
	// could have caused, which is at most maxDelay. So hand-offs cost about as much as they save, and a
	// method that is only preempted now and then goes on without them.
	handOffCost = 5 * time.Microsecond
	maxDelay    = 500 * time.Microsecond
	// A new method counts as slow for minProbation runs, and none for more than maxProbation.
	minProbation = 16
	maxProbation = 4096
	// A method's reply buffer halves after replyMemory replies that would have fitted in half.
	replyMemory = 256
	// Package buffer recycles nothing larger, so more room would be allocated for every call, however short its reply.
	maxReplyRoom = 64 << 20
)

// A method is what one dispatcher has learned of a handler.
type method struct {
	name      string
	handler   Handler
	probation int // the quick runs that it still counts as slow for
	replySize int // the room that its next reply gets
	smallRuns int // in a row
}

func (m *method) mayBeSlow() bool { return m.probation > 0 }

func (m *method) onRun(took time.Duration, replySize int) {
	if took > slowRun {
		m.probation = min(m.probation+int(min(took, maxDelay)/handOffCost), maxProbation)
	} else {
		m.probation = max(m.probation-1, 0)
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
			t.byName[name] = &method{name: name, handler: handler, probation: minProbation}
		}
	}
	return t.byName[string(name)]
}
