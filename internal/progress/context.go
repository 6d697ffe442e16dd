package progress

import (
	"context"
	"time"
)

// unwatchedWait is how long a wait may go on before its context is watched, and so how late
// the end of that context may be noticed.
const unwatchedWait = time.Millisecond

// maxChecks is how often a poller asks a parked waiter's Err, once in each unwatchedWait, before the
// waiter watches for itself. A pause for the collector thus does not wake them all.
const maxChecks = 8

// A contextWatch holds a wait's context. Most waits of a busy program are short, and to watch a
// context costs as much as to send a message: Done allocates, and a select locks each of its channels.
// So at first a wait only asks Err, whenever it runs.
type contextWatch struct {
	ctx     context.Context
	from    time.Duration // when it is to be watched; zero until the wait first blocks
	checks  int
	started bool
	done    <-chan struct{} // nil until it has started
}

func (c *contextWatch) start() {
	c.started = true
	c.done = c.ctx.Done()
}

// defersWatch reports whether w, which is about to block, leaves its context unwatched for now.
func (l *Loop) defersWatch(w *Waiter) bool {
	c := &w.watch
	if c.started {
		return false
	}
	if c.from == 0 {
		c.from = l.poller.polledAt + unwatchedWait
	}
	if l.poller.polledAt < c.from && l.policy.gapsAreShort() && c.ctx != context.Background() {
		return true
	}
	c.start()
	return false
}

// watchOldWaits checks the contexts that are due. It unparks a waiter whose context has ended, or
// that is to watch it from now on.
func (l *Loop) watchOldWaits(now time.Duration) {
	for w := l.unwatched.Front(); w != nil && w.watch.from <= now; w = l.unwatched.Front() {
		if w.watch.checks < maxChecks && w.watch.ctx.Err() == nil {
			w.watch.checks++
			w.watch.from = now + unwatchedWait
			w.age.Unlink()
			l.unwatched.PushBack(&w.age, w)
			continue
		}
		w.watch.from = -1
		w.resume()
	}
}

// A cancelWatcher is a goroutine that wakes the sleeper when its context ends. Only a select can wait
// for a context without allocating, and the sleeper cannot select on descriptors.
type cancelWatcher struct {
	cancel  <-chan struct{} // stays until it is closed or replaced, so a context that many waits share is handed over once
	changed chan struct{}
	running bool
}

func (l *Loop) watch(cancel <-chan struct{}) {
	l.watcher.cancel = cancel
	if l.watcher.running {
		notify(l.watcher.changed)
		return
	}
	l.watcher.running = true
	l.watcher.changed = make(chan struct{}, 1)
	go l.runWatcher()
}

func (l *Loop) runWatcher() {
	l.Lock()
	defer l.Unlock()
	for !l.stopped {
		cancel := l.watcher.cancel
		if closed(cancel) {
			if l.sleeper != nil && l.sleeper.watch.done == cancel {
				l.wakeSleeper()
			}
			l.watcher.cancel = nil
			continue
		}
		l.Unlock()
		select {
		case <-cancel:
		case <-l.watcher.changed:
		}
		l.Lock()
	}
	l.watcher.running = false
	l.left.Broadcast()
}
