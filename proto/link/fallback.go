package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
)

const (
	// A trial of the direct route takes up to trialRounds.
	trialRounds = 6
	// Its probes are pairs of one size. The first of each pair goes directly.
	directProbes = 0b01010101
)

var trialBackoff = backoff.Policy{First: 200 * time.Millisecond, Max: time.Minute}

// A kernelFallback decides whether a connection that sends through the kernel must go on doing so.
// Some drivers damage the frames that AF_XDP sends, and some networks admit only the kernel's.
type kernelFallback struct {
	lostSize int // of the packet that went unanswered on the direct route
	trialAt  time.Duration
	trialGap backoff.Delay
	needed   bool // a trial has shown that the direct route loses what the kernel delivers
	// These have a bit for each probe of the trial that arrived in some round, and that did not in some.
	arrived, missed uint8
}

func (f *kernelFallback) startTrial(now time.Duration) {
	f.trialAt = now + f.trialGap.Next(trialBackoff)
	f.arrived = 0
	f.missed = 0
}

// plan tries several sizes, since a driver may damage only some.
func (f *kernelFallback) plan(s *search, payload int) {
	sizes := [...]int{0, min(f.lostSize, payload), payload / 2, payload}
	for i := range s.routes {
		s.routes[i] = route{size: sizes[i/2], direct: i%2 == 0}
	}
}

// judge reports whether the direct route works: it has delivered the least size, and each size
// that the kernel has. The fallback counts as needed only if some size arrived through the kernel
// in every round and directly in none, which random loss seldom brings about.
func (f *kernelFallback) judge(s *search) (works bool) {
	f.arrived |= s.report.Arrived
	f.missed |= ^s.report.Arrived
	// A shift by one maps each probe that went through the kernel to the direct one of its pair.
	wanted := f.arrived>>1&directProbes | 1
	onlyByKernel := ^f.missed >> 1 & directProbes &^ f.arrived
	if s.rounds >= trialRounds && onlyByKernel != 0 {
		f.needed = true
	}
	return f.arrived&wanted == wanted
}
