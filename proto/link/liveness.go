package link

import (
	"fmt"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// maxKeepAliveGap bounds the pause between pings of an idle peer, however long the time-outs are.
	// NATs and firewalls forget a UDP flow after as little as 30 s (RFC 9000, section 10.1.2).
	maxKeepAliveGap = 15 * time.Second
	// trimAfter is how long a connection carries no record before it frees what only a busy one needs.
	trimAfter = time.Second
	// A peer that an operation has waited on for longWait with no record either way is pinged only
	// after longWaitGap. Otherwise a server would spend a core on ten thousand clients that only wait.
	longWait    = 3 * time.Second
	longWaitGap = time.Second
)

// liveness decides, at each sweep, whether to ping the peer and whether to give it up.
type liveness struct {
	heard      bool             // a packet has come since the last sweep
	acked      bool             // a new acknowledgement has
	awaiting   bool             // the last sweep found packets unacknowledged
	localFault device.ICMPError // why this host last refused to send, since the last acknowledgement
	unanswered time.Duration    // how long packets have been unacknowledged
	quiet      time.Duration    // since the last packet
	oneWay     int              // sweeps that heard the peer less those that did not, since it acknowledged a packet
}

func (l *liveness) onPacket() { l.heard = true }

func (l *liveness) onAcked() { l.acked = true }

func (l *liveness) onLocalFault(why device.ICMPError) { l.localFault = why }

// onSweep takes the time since the last sweep, and whether any packet awaits an acknowledgement.
func (l *liveness) onSweep(elapsed time.Duration, awaiting bool) {
	l.quiet += elapsed
	if l.heard {
		l.quiet = 0
	}
	l.unanswered += elapsed
	if l.acked || !l.awaiting {
		l.unanswered = 0
	}
	if l.acked {
		l.localFault = device.NoICMP
	}
	switch {
	case l.acked:
		l.oneWay = 0
	case l.heard:
		l.oneWay++
	default: // A peer that gets no ACKs repeats itself more often than it pings.
		l.oneWay = max(l.oneWay-1, 0)
	}
	l.heard = false
	l.acked = false
	l.awaiting = awaiting
}

func (l *liveness) expired(timeout time.Duration) bool { return l.awaiting && l.unanswered >= timeout }

// startPing reports whether to ping now. A silent peer is pinged after keepAlive, or sooner if
// an operation waits on it. So is one that keeps sending and gets only ACKs from us: those are
// not acknowledged, so nothing else would show that our route has stopped working.
func (l *liveness) startPing(keepAlive, idle time.Duration, user interface{ Waiting() bool }) bool {
	if l.awaiting {
		return false
	}
	waitedOut := l.quiet >= longWaitGap || l.quiet > 0 && idle < longWait
	l.awaiting = l.oneWay >= 2 || l.quiet >= keepAlive || waitedOut && user.Waiting()
	return l.awaiting
}

func (l *liveness) timeoutError(timeout time.Duration, dialing bool, payload int) error {
	switch {
	case l.localFault != device.NoICMP:
		return fmt.Errorf("no answer for %v: %w", timeout, icmpCauses[l.localFault])
	case dialing:
		return fmt.Errorf("no answer for %v: check the address, and that no firewall drops UDP to or from it", timeout)
	case l.quiet < timeout/2:
		return fmt.Errorf("it is heard, but has acknowledged nothing for %v: "+
			"check that the path to it carries UDP payloads of %d bytes", timeout, payload)
	}
	return fmt.Errorf("silent for %v: its host or the network is down; if it was only paused, raise PeerTimeout", timeout)
}

// An idleTimer measures for how long a connection has carried no record.
type idleTimer struct {
	offsets uint64 // the sum of both streams' offsets when that time began
	idle    time.Duration
}

// onSweep reports whether the connection has just been idle for trimAfter.
func (t *idleTimer) onSweep(elapsed time.Duration, offsets uint64, busy bool) bool {
	if offsets != t.offsets {
		*t = idleTimer{offsets: offsets}
		return false
	}
	if busy {
		return false
	}
	before := t.idle
	t.idle += elapsed
	return before < trimAfter && t.idle >= trimAfter
}

// onSweep is the periodic check of a connection. clock is the sweeper's.
func (c *Conn) onSweep(clock time.Duration) {
	elapsed := clock - c.sweptAt
	c.sweptAt = clock
	if c.state != dialing && c.state != open {
		return
	}
	busy := c.state == dialing || c.recovery.inFlight() > 0
	idle := c.idle.onSweep(elapsed, c.out.end+c.in.next, busy)
	if idle {
		// The ordered lane keeps its keys, for pings and so that the next short message is not delayed.
		c.session.sealer.forget(wire.Bulk)
		c.session.opener.forget(wire.Bulk)
		c.recovery.lanes[wire.Ordered].trim()
		c.recovery.lanes[wire.Bulk].trim()
		c.acks.lanes[wire.Ordered].trim()
		c.acks.lanes[wire.Bulk].trim()
		c.in.trim()
		c.out.trim()
		c.bulk.lost.Trim()
		c.early.Trim()
	}
	if c.liveness.acked {
		c.paths.onProgress(c.station.now)
	}
	// A ping that is still due means that the device takes no packets.
	c.liveness.onSweep(elapsed, busy || c.recovery.lanes[wire.Ordered].probeDue)
	config := &c.station.config
	timeout := config.PeerTimeout
	if c.state == dialing {
		timeout = config.DialTimeout
	}
	if c.liveness.expired(timeout) {
		c.fail(c.liveness.timeoutError(timeout, c.state == dialing, c.paths.mtu.payload))
		return
	}
	// A long PeerTimeout alone does not stretch the keep-alive, or a death would long go unnoticed.
	ping := c.liveness.startPing(min(config.PeerTimeout/4, config.DialTimeout/4, maxKeepAliveGap), c.idle.idle, c.handler)
	if ping {
		c.ping()
	}
}
