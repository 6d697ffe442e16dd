package xnic

import "github.com/xnic-net/xnic/proto/msg"

// In shared memory a reply comes sooner than a wait is set up and the clock is read. So
// a caller first glances at the lines, and does nothing else that a step would.

// mostGlances is how many may follow each other before the timers and the device get a step.
const mostGlances = 255

// mayGlance reports whether all peers are in shared memory, and the caller would spin with nothing to do.
func (d *driver) mayGlance() bool {
	return d.hub.Hot() && d.glances < mostGlances && d.stack.Link.Len() == 0 && !d.stack.Pending() &&
		d.waiters.Out == 0 && !d.dedicated && d.spin.Keen()
}

// glance waits for a microsecond or two at most. It counts as a visit only if no wait follows.
func (d *driver) glance() {
	d.glances++
	d.hub.PollInline()
	d.push()
}

// recvAtAGlance receives a short message that is about to come from shared memory. If it
// reports false, it has taken none.
func (e *Endpoint) recvAtAGlance(peer int, tag uint64, buf []byte, status *Status) bool {
	if !e.messages.Expect(peer, tag, buf) {
		return false
	}
	e.waited()
	e.glance()
	if !e.messages.Expected((*msg.Status)(status)) {
		return false
	}
	e.visits++
	return true
}
