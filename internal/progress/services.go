package progress

import "github.com/xnic-net/xnic/proto"

// The calls in this file serve packages xnet and rpc, whose waits are not for operations of the message layer.

// Stack returns the driver's stack, which its lock guards.
func (d *Driver) Stack() *proto.Stack { return d.stack }

// Block sends what the caller has written, and returns when w's wait is over. It then recycles w.
// It may release the lock meanwhile.
func (d *Driver) Block(w *Waiter) {
	if !d.othersWillPoll() {
		d.endBurst()
	}
	if d.stack.Pending() {
		d.push()
	}
	d.wait(w)
	d.flushIfLast()
}

// Gathers is OthersFollow for a caller that knows whether it is about to send again itself.
func (d *Driver) Gathers(again bool) bool {
	if again {
		return d.stack.Corks() && d.gather()
	}
	return d.OthersFollow()
}

// Answered is Push after Gathers, for a caller that polls or hands that on before it does anything else.
func (d *Driver) Answered(held bool) { d.pushUnless(held) }

// SendHeld sends the records that were held for others to follow.
func (d *Driver) SendHeld() {
	d.endBurst()
	d.Push()
}

// WatchClosely has the background goroutine take over within closeAbsence, or no longer. That suits a
// server that runs handlers on the goroutine that polls, since any of them may block.
func (l *Loop) WatchClosely(on bool) {
	l.background.closely = on
	l.background.renewNow()
}
