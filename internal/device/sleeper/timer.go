package sleeper

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A timer is the timerfd that ends a sleep. Setting it takes microseconds in a virtual machine,
// so it is left running between sleeps, and one that is a little early will do.
type timer struct {
	fd int

	mu     sync.Mutex
	expiry time.Time
	limit  time.Time // by which the present or the next sleep must end; zero for none
}

func (t *timer) start(timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if !t.limit.IsZero() {
		timeout = min(timeout, t.limit.Sub(now))
	}
	if left := t.expiry.Sub(now); left > timeout || left < timeout/2 {
		t.set(now, timeout)
	}
}

func (t *timer) finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.limit = time.Time{}
}

func (t *timer) shorten(delay time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if limit := now.Add(delay); t.limit.IsZero() || limit.Before(t.limit) {
		t.limit = limit
	}
	if t.expiry.After(t.limit) {
		t.set(now, delay)
	}
}

// set forgets any past expiry.
func (t *timer) set(now time.Time, delay time.Duration) {
	t.expiry = now.Add(delay)
	value := unix.NsecToTimespec(max(int64(delay), 1))                    // Zero would stop it.
	_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: value}, nil) // It cannot fail while the descriptor is open.
}
