package observe

import (
	"math/bits"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

// An Outcome is how a call has ended, as a label shows it.
type Outcome uint8

// The outcomes. A server counts only the first four.
const (
	OK Outcome = iota
	HandlerError
	Panic
	UnknownMethod
	TooLarge
	Overloaded
	Unavailable
	DeadlineExceeded
	Canceled
	Invalid // the call's arguments were wrong, or its endpoint was closed
	outcomes
)

func (o Outcome) String() string {
	return [outcomes]string{
		OK: "ok", HandlerError: "handler_error", Panic: "panic", UnknownMethod: "unknown_method", TooLarge: "too_large",
		Overloaded: "overloaded", Unavailable: "unavailable", DeadlineExceeded: "deadline_exceeded", Canceled: "canceled",
		Invalid: "invalid",
	}[o]
}

const (
	// Buckets is the number of a histogram's finite bounds, which double from 1 µs to about 17 s.
	Buckets = 25
	// MaxMethods is how many names a Methods keeps apart.
	MaxMethods = 256
	// OtherMethod stands for the names that are not kept apart.
	OtherMethod = "(other)"
)

// Bound returns the longest time that a bucket holds.
func Bound(bucket int) time.Duration { return time.Microsecond << bucket }

var counting atomic.Bool

// StartCounting has package rpc count and time calls from now on.
func StartCounting() { counting.Store(true) }

// Counting reports whether anybody wants calls counted. If not, a client need not read the clock.
func Counting() bool { return counting.Load() }

// Calls counts the calls of one method.
type Calls struct {
	Outcomes [outcomes]uint64
	// Times has the count of each bucket alone, and last that of the calls beyond all bounds.
	Times [Buckets + 1]uint64
	// Nanoseconds is the sum of the times. Thousands of slow calls at once would overflow an integer within months.
	Nanoseconds float64
	// The padding makes the size a multiple of a cache line, so the allocator puts no other endpoint's counts on the same line.
	_ [88]byte
}

// Add counts a call.
func (c *Calls) Add(outcome Outcome, took time.Duration) {
	c.Outcomes[outcome]++
	c.Times[min(bits.Len64(uint64(max(took-1, 0)/time.Microsecond)), Buckets)]++
	c.Nanoseconds += float64(took)
}

// Methods counts calls by the name of their method. Its zero value is empty.
type Methods struct{ byName map[string]*Calls }

// Add counts a call. It allocates only for a name's first.
func (m *Methods) Add(name string, outcome Outcome, took time.Duration) {
	calls := m.byName[name]
	if calls == nil {
		calls = m.admit(name, outcome)
	}
	calls.Add(outcome, took)
}

// admit gives no label to a name that the server does not know, so that such names cannot crowd out the real ones.
func (m *Methods) admit(name string, outcome Outcome) *Calls {
	if len(m.byName) >= MaxMethods || outcome == UnknownMethod || outcome == Invalid || !utf8.ValidString(name) {
		name = OtherMethod
	}
	if m.byName == nil {
		m.byName = map[string]*Calls{}
	}
	if m.byName[name] == nil {
		m.byName[strings.Clone(name)] = new(Calls)
	}
	return m.byName[name]
}

// Snapshot returns a copy of the counts.
func (m *Methods) Snapshot() map[string]Calls {
	snapshot := make(map[string]Calls, len(m.byName))
	for name, calls := range m.byName {
		snapshot[name] = *calls
	}
	return snapshot
}
