package xnic

import (
	"runtime"
	"time"

	"github.com/xnic-net/xnic/internal/spin"
)

// spinFor polls until w is over, the device has been idle for long enough, or another
// waiter takes over. Unless eager, it stops at once if the first poll finds nothing.
func (d *driver) spinFor(w *waiter, eager bool) {
	d.spinner = w
	now := d.now()
	yieldAt, stopAt := d.spin.Patience(now)
	if w == d.background.waiter && !d.dedicated {
		stopAt = min(stopAt, spin.YieldAfter) // the core is the program's
	}
	movedAt, stalled := now, false
	for d.spinner == w {
		d.waited()
		moved := d.step(now)
		if w.woken {
			break
		}
		if now = d.now(); moved {
			movedAt, eager = now, true
		}
		giveWay := !moved && now-movedAt >= yieldAt
		stalled = stalled || giveWay
		if w.over(now) || !moved && (!eager || now-movedAt >= stopAt) {
			break
		}
		if giveWay || d.contenders.Load() > 0 {
			if now = d.yield(w, now, giveWay); w.woken || d.stopped {
				break
			}
			continue
		}
		if !moved && d.hub.Hot() {
			d.hub.Spin()
		} else if !moved {
			d.device.Spin()
		}
	}
	if d.spinner == w {
		d.spinner = nil
	}
	d.spin.Waited(stalled)
}

// yield lets other goroutines have the lock and, with core, other processes the core.
func (d *driver) yield(w *waiter, before time.Duration, core bool) (now time.Duration) {
	dedicated := d.dedicated
	d.mu.Unlock()
	if !dedicated { // for a thread that is locked to its goroutine, this is slow
		runtime.Gosched()
	}
	// Callers that keep asking for the lock must not keep the only driver from it.
	for again := core; again || dedicated && d.contenders.Load() > 0 && d.now()-before < spin.YieldAfter; again = false {
		spin.Yield()
	}
	d.lock()
	if d.spinner == nil { // a newcomer has come and gone
		d.spinner = w
	}
	if now = d.now(); core {
		d.spin.Yielded(before, now)
	}
	return now
}
