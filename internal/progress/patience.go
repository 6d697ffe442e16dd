package progress

import (
	"time"

	"github.com/xnic-net/xnic/proto/link"
)

const (
	// patientAbsence takes the place of absence for a program that does not need the background goroutine.
	patientAbsence = 32 * time.Millisecond
	// A program has shown that after so many takeovers in a row that it did not need.
	needlessTakeovers = 8
	// The usual alarm returns after patienceLasts, since only a takeover shows whether the program needs one now.
	patienceLasts = 500 * time.Millisecond
)

// A patience decides whether the background goroutine leaves a computing program alone for longer than usual.
//
// A takeover costs a program that shares its core about 100 µs, for timers and thread switches. Ranks that compute
// in step gain nothing by it, since a message that comes early is one that they are about to ask for. So a
// takeover counts as needed only if it has helped at least absence before the program came back.
type patience struct {
	allowed  bool
	judging  bool          // a takeover has begun, and the program has not polled since
	helpedAt time.Duration // when that first moved data or found a loss, or Never
	needless int           // how many takeovers in a row were not needed
	until    time.Duration
}

func (p *patience) holds(now time.Duration) bool { return now < p.until }

func (p *patience) onTakeover() {
	p.judging = p.allowed
	p.helpedAt = Never
}

// onStep hears of a step of the takeover, with the link's counters from before and after it. A probe is no
// help unless it finds a loss: its packet has most likely reached a rank that computes, and is patient too.
func (p *patience) onStep(now time.Duration, outcome Outcome, before, after *link.Stats) {
	if outcome == Moved && after.Probes == before.Probes || after.Lost > before.Lost {
		p.helpedAt = min(p.helpedAt, now)
	}
}

// onPoll hears that the program polls.
func (p *patience) onPoll(now time.Duration) {
	if !p.judging {
		return
	}
	p.judging = false
	if p.helpedAt <= now-absence {
		p.needless = 0
		p.end()
		return
	}
	p.needless++
	if p.needless >= needlessTakeovers {
		p.until = now + patienceLasts
	}
}

func (p *patience) end() { p.until = 0 }

// AllowPatience is for a program that has promised to poll, as one does that asks libfabric for manual progress.
// While it does not need the background goroutine, that takes over only within patientAbsence.
func (l *Loop) AllowPatience() {
	l.Lock()
	defer l.Unlock()
	l.background.patience.allowed = true
}
