package progress

import "time"

// MoreFollows reports whether a send to peer that is about to start, and that the caller does not
// wait for, is to be held for the next. Sent must follow if the send starts.
func (d *Driver) MoreFollows(peer int) bool {
	switch {
	case d.cork.promised:
		return true
	case !d.cork.inBurst(peer):
		return d.OthersFollow()
	case !d.stack.Corks():
		return false
	}
	return d.cork.extendBurst() || d.holdInBurst()
}

func (d *Driver) holdInBurst() bool {
	now := d.Now()
	d.onCall(now)
	held := d.cork.holdInBurst(now)
	if held {
		d.background.onHold()
	} else {
		d.stack.Uncork()
	}
	return held
}

// Sent is Push after MoreFollows.
func (d *Driver) Sent(peer int) {
	last := d.cork.onSent(peer)
	if last {
		d.endBurst()
	}
	if d.stack.Pending() {
		d.push()
	}
	if d.background.patience.holds(d.poller.polledAt) && d.leavesBacklog(peer) {
		d.background.onHold()
	}
}

// leavesBacklog reports whether messages for a peer wait for an answer that only a poll can see.
func (d *Driver) leavesBacklog(peer int) bool {
	return d.stack.Link.Blocked() || d.stack.Messages.Queues(peer)
}

// Promise says whether another send will follow the next one, as FI_MORE does. It needs no
// lock, if the caller serializes it with its sends.
func (d *Driver) Promise(more bool) { d.cork.promised = more }

// OthersFollow reports whether a send that is about to start is to be held for the sends of
// other goroutines, or for the answers to requests that have arrived already.
func (d *Driver) OthersFollow() bool {
	return (d.waiters.Out > 0 || d.stack.Messages.AnyWaiting()) && d.startsGather()
}

func (d *Driver) startsGather() bool {
	if d.CallerWaits() {
		d.sharing.onSendBesideWaiter()
	}
	return d.stack.Corks() && d.callerWillFlush() && d.gather()
}

// callerWillFlush reports whether some caller is about to wait or poll.
func (d *Driver) callerWillFlush() bool {
	return d.othersWillPoll() || !d.dedicated && d.stack.Messages.MoreToReceive()
}

func (d *Driver) gather() (held bool) {
	if d.cork.extendGather() {
		return true
	}
	now := d.Now()
	d.onCall(now)
	held = d.cork.holdInGather(now)
	if held {
		d.background.onHold()
	}
	return held
}

// SentBlocking is Push after OthersFollow, for a blocking send that needed no wait.
func (d *Driver) SentBlocking(held bool) {
	d.pushUnless(held)
	d.watchWindow(held)
}

// SentInStream is Push after MoreFollows, for a write to a socket that needed no wait.
func (d *Driver) SentInStream(peer int, held bool) {
	d.Sent(peer)
	d.watchWindow(held)
}

func (d *Driver) watchWindow(held bool) {
	if !d.stack.Link.Blocked() {
		d.windowIsSlow = false
	} else if !held && !d.windowIsSlow {
		d.awaitWindow()
	}
}

func (d *Driver) pushUnless(held bool) {
	if !held {
		d.uncork()
	}
	if d.stack.Pending() {
		d.push()
	}
}

// awaitWindow polls briefly for the ACK that lets a blocking send leave. If the caller has the only
// free P and goes on to compute, nobody else would see that ACK. Once it has polled in vain, sends
// queue without it until the backlog has gone.
func (d *Driver) awaitWindow() {
	d.windowIsSlow = true
	if d.sharing.sparePs > 0 || !d.policy.spins || d.dedicated || d.stopped || d.CallerWaits() {
		return
	}
	start := d.Now()
	for now := start; d.windowIsSlow && now-start < maxSpin; now = d.Now() {
		d.stepOutside(now)
		d.windowIsSlow = d.stack.Link.Blocked()
	}
	d.calls++
}

// Received is Push for a blocking receive that has found its message waiting. It lets the
// answers to earlier messages wait for the answer to this one.
func (d *Driver) Received() {
	held := d.cork.holding && d.gather()
	d.pushUnless(held)
}

func (d *Driver) onCall(now time.Duration) {
	late := d.cork.onCall(now)
	if late {
		d.background.hurry()
	}
}

// endBurst is uncork for a caller that waits or polls.
func (d *Driver) endBurst() {
	if d.cork.open {
		d.onCall(d.Now())
		d.cork.onWait()
	}
	d.uncork()
}

// uncork makes the sends that were held ready to transmit.
func (d *Driver) uncork() {
	d.cork.endBurst()
	d.stack.Uncork()
}
