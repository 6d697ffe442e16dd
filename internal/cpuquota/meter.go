// Package cpuquota tells whether a process under a CPU quota can afford to busy-poll.
//
// A cgroup that uses up its CFS quota is stopped for the rest of the period, which is usually 100 ms.
// Polling must therefore leave enough of the quota for the work that it waits for.
package cpuquota

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// sampleInterval is the least time between two reads of the usage counter.
	sampleInterval = 2 * time.Millisecond
	// overshoot is how long a thread may spin before the meter notices. The kernel adds a running
	// thread's time to the counter at each scheduler tick, which is 4 ms apart at 250 Hz.
	overshoot = sampleInterval + 4*time.Millisecond
)

// A quota is the CPU time that a cgroup may use in each period.
type quota struct {
	runtime, period time.Duration
}

func (q quota) cpus() float64 { return float64(q.runtime) / float64(q.period) }

// A bucket is a token bucket of CPU time. It fills at three quarters of the quota. The last quarter
// covers what the bucket held when a period began, and the overshoot, so the quota is never reached.
// If that quarter does not even cover the overshoot, the bucket never holds a token.
type bucket struct {
	quota  quota
	tokens time.Duration
}

// update accounts for the CPU time that was used while elapsed passed.
func (b *bucket) update(elapsed, used time.Duration) {
	earned := time.Duration(0.75 * b.quota.cpus() * float64(elapsed))
	margin := b.quota.runtime / 4
	capacity := min(b.quota.runtime/10, margin-overshoot)
	// The debt is bounded so that polling resumes soon after a long computation.
	b.tokens = min(max(b.tokens+earned-used, -margin), capacity)
}

// A Meter compares a cgroup's use of the CPUs with its quota. A nil Meter stands for no quota.
type Meter struct {
	start time.Time
	due   atomic.Int64 // the time of the next sample, since start
	spare atomic.Bool  // the verdict of the last sample

	mu      sync.Mutex // guards the fields below, and the writes to those above
	usage   func() (time.Duration, error)
	bucket  bucket
	sampled time.Duration // the time of the last sample, since start
	used    time.Duration // what usage returned then
}

// Open returns the process's Meter, for the tightest quota on its cgroup and that group's ancestors.
// It returns nil if no quota is below runtime.NumCPU. Quotas are read once, by the first call.
func Open() *Meter { return shared() }

var shared = sync.OnceValue(open)

// Spare reports whether the cgroup has CPU time to spare for busy-polling.
// It is safe for concurrent use, and most calls only read the clock.
func (m *Meter) Spare() bool {
	if m == nil {
		return true
	}
	now := time.Since(m.start)
	if int64(now) >= m.due.Load() {
		m.sample(now)
	}
	return m.spare.Load()
}

func (m *Meter) sample(now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if int64(now) < m.due.Load() {
		return // Another goroutine has just taken the sample.
	}
	used, err := m.usage()
	if err == nil {
		// An administrator can reset the counter of cgroup v1.
		m.bucket.update(now-m.sampled, max(used-m.used, 0))
		m.sampled = now
		m.used = used
	}
	m.spare.Store(err == nil && m.bucket.tokens > 0)
	m.due.Store(int64(now + sampleInterval))
}

// newMeter returns a Meter with a full bucket. usage returns the CPU time used so far.
func newMeter(q quota, usage func() (time.Duration, error)) *Meter {
	m := &Meter{start: time.Now(), usage: usage, bucket: bucket{quota: q}}
	m.used, _ = usage() // If this fails, the first sample empties the bucket, which is safe.
	m.bucket.update(q.period, 0)
	return m
}
