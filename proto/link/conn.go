package link

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

type state uint8

const (
	dormant state = iota // known, but nobody has needed it
	dialing              // until the peer's first sealed packet
	open
	closing // the handler has gone; what is queued and owed is still sent
	gone
)

// linger is how long a closing connection tries to deliver its last records.
const linger = 250 * time.Millisecond

// A Conn is a connection to one station, and the channel.Channel that it carries.
// Each of its mechanisms is a type that owns its state, and the Conn passes events between them.
type Conn struct {
	// Trunk says that it carries the channels of many endpoints. The side that dials sets it before Open.
	Trunk bool

	state   state
	paced   bool // packets wait for the time at which pacing lets them leave
	turns   laneTurns
	id      wire.ConnID
	station *Station
	handler channel.Handler
	session *session
	links   connLinks

	out      sendStream
	in       recvStream
	early    earlyPieces
	bulk     transfers
	recovery recovery
	acks     ackState
	feedback feedbackSender
	liveness liveness
	paths    pathManager

	// No ordinary packet touches the rest, which is last so that it takes no room in the cache.
	key      *stationKey
	dial     *dial   // while dialing
	answered *answer // if the peer dialed
	icmp     icmpCheck
	idle     idleTimer
	sweptAt  time.Duration // by the sweeper's clock
	giveUpAt time.Duration // while closing, from the first transmission on
}

// connLinks are a connection's places in the station's connTable, sendQueue and timerQueue.
type connLinks struct {
	all, ready, held list.Node[Conn]
	wakeAt           time.Duration
	heapIndex        int
}

// Addr returns the peer's address.
func (c *Conn) Addr() netip.AddrPort { return c.paths.options.To }

// Open implements channel.Channel.
func (c *Conn) Open() {
	if c.state == dormant {
		c.state = dialing
		c.makeReady()
	}
}

// useSession takes the outcome of a handshake into use. answered is nil if we dialed.
func (c *Conn) useSession(session *session, path addrPair, answered *answer) {
	c.answered = answered
	c.session = session
	c.icmp = icmpCheck{} // An earlier error was about an earlier session, whose process may since have been replaced.
	c.paths.onHandshake(path, answered != nil, min(c.station.config.MaxPayload, int(session.peer.MaxPayload)))
	c.recovery.peerWindow = newPeerWindow(session.peer.Backlog)
	c.restartCongestion(c.paths.mtu.payload)
}

// restartCongestion forgets all that the congestion controller has learned.
func (c *Conn) restartCongestion(packetSize int) {
	c.recovery.controller.Reset(packetSize, uint32(c.id), c.station.now)
}

// establish is called for the first sealed packet, which proves that the peer is live.
func (c *Conn) establish() {
	c.state = open
	c.dial = nil
	c.liveness = liveness{}
	c.icmp = icmpCheck{}
	c.paths.setActive(true)
	// If both ends dialed, a half-open connection is left. A late packet must not confirm it.
	table := &c.station.listener.halfOpen
	table.remove(table.on(addrPair{remote: c.Addr(), local: c.paths.local}))
	c.handler.Opened()
}

// MaxRecord implements channel.Channel. A record fits in a packet with one short ACK frame.
func (c *Conn) MaxRecord() int { return MaxRecord(c.paths.mtu.agreed) }

// Full implements channel.Channel.
func (c *Conn) Full() bool { return c.out.full(&c.station.segments, &c.recovery.controller) }

// Reserve implements channel.Channel.
func (c *Conn) Reserve(size int) []byte {
	limit := c.paths.mtu.maxSegment
	if c.out.tail == nil || len(c.out.tail.data)+size > limit {
		c.startSegment()
	}
	data := c.out.tail.data
	return data[len(data):max(limit, size)]
}

// startSegment ends the stream's last segment, which may then be sent unless it waits for a batch.
func (c *Conn) startSegment() {
	switch {
	case c.out.tail == nil:
	case c.links.held.Linked() && c.out.unsentLen() < holdPackets*c.paths.mtu.maxSegment:
		c.station.queue.askForTime()
	default:
		c.makeReady()
	}
	c.out.startSegment(&c.station.segments)
}

// Commit implements channel.Channel.
func (c *Conn) Commit(n int, when channel.Urgency) channel.Position {
	c.out.commit(n)
	if when == channel.Now {
		c.out.push()
		c.makeReady()
	} else if !c.links.held.Linked() {
		s := c.station
		s.timers.wakeStationBy(s.queue.hold(c, s.now))
	}
	return channel.Position(c.out.end)
}

// Adopt implements channel.Channel.
func (c *Conn) Adopt(buffer []byte, start, end int, when channel.Urgency) ([]byte, channel.Position) {
	c.startSegment()
	spare := c.out.tail.swapBuffer(buffer, start)
	return spare, c.Commit(end-start, when)
}

// Confirmed implements channel.Channel.
func (c *Conn) Confirmed() channel.Position {
	if c.station.deferred.conn == c {
		c.station.deferred.apply()
	}
	return channel.Position(c.out.confirmed)
}

// Unsent returns how many bytes of the stream have yet to be sent for the first time.
func (c *Conn) Unsent() int { return c.out.unsentLen() }

// UnsentBulk is Unsent for the transfers.
func (c *Conn) UnsentBulk() int { return c.bulk.AllUnsent() }

// Settled reports whether the peer has acknowledged the whole stream.
func (c *Conn) Settled() bool { return c.out.confirmed == c.out.end }

// StartTransfer implements channel.Channel.
func (c *Conn) StartTransfer(id uint64, data []byte) channel.Transfer {
	c.makeReady()
	return c.bulk.Start(&c.station.transfers, id, data)
}

// StartEarlyTransfer implements channel.EarlySender.
func (c *Conn) StartEarlyTransfer(id uint64, data []byte) channel.Transfer {
	name := c.StartTransfer(id, data)
	c.bulk.Find(name).After = channel.Position(c.out.end)
	return name
}

// StopTransfer implements channel.Channel.
func (c *Conn) StopTransfer(name channel.Transfer) { c.bulk.Stop(&c.station.transfers, name) }

// Close implements channel.Channel.
func (c *Conn) Close(linger bool) {
	if c.state != open {
		c.remove()
		return
	}
	c.shutDown(closing, linger)
	c.acks.stopDelaying()
	c.out.push()
	c.makeReady()
}

// shutDown ends the calls to the handler, and drops all that is to be sent, or all but the stream.
func (c *Conn) shutDown(next state, keepStream bool) {
	c.state = next
	c.handler = nil
	c.in.detach()
	c.paths.setActive(false)
	c.bulk.StopAll(&c.station.transfers)
	if !keepStream {
		c.out.clear(&c.station.segments)
		c.recovery.discard()
	}
}

// finishClosing removes a closing connection that has nothing left to send, or no time.
func (c *Conn) finishClosing(now time.Duration) {
	if c.giveUpAt == 0 {
		c.giveUpAt = now + linger
	}
	c.wakeBy(c.giveUpAt)
	if c.Settled() && !c.acks.due || now >= c.giveUpAt {
		c.remove()
	}
}

// fail ends the connection and tells its handler why.
func (c *Conn) fail(cause error) {
	handler := c.handler
	c.remove()
	if handler != nil {
		handler.Down(cause)
	}
}

func (c *Conn) remove() {
	if c.state != gone {
		c.shutDown(gone, false)
		c.paths.useOwnPort()
		c.in.clear(&c.station.segments)
		c.early.clear(&c.station.segments)
		c.station.forget(c)
	}
}

// makeReady gives the connection a turn in Transmit.
func (c *Conn) makeReady() { c.station.queue.add(c) }

// ping has the peer acknowledge a packet at once.
func (c *Conn) ping() {
	c.recovery.ping()
	c.makeReady()
}

// wakeBy makes onTimeout run no later than at.
func (c *Conn) wakeBy(at time.Duration) {
	if at < c.links.wakeAt {
		c.station.timers.advance(c, at)
	}
}

// onTimeout acts on the deadlines that have passed, and sets the timer for the others.
func (c *Conn) onTimeout(now time.Duration) {
	ackDue := c.acks.onTimeout(now)
	if ackDue {
		c.makeReady()
	}
	c.wakeBy(c.acks.deadline)
	if c.paced {
		c.onPacingTimeout(now)
	}
	for lane := range wire.Lane(wire.Lanes) {
		if now >= c.recovery.deadline(lane) {
			c.onLossTimeout(lane, now)
		}
		c.wakeBy(c.recovery.deadline(lane))
	}
	c.paths.onTimeout(now)
	if c.dial != nil {
		c.continueDial(now)
	}
	if c.giveUpAt != 0 {
		c.finishClosing(now)
	}
	switch {
	case c.state == gone || !c.icmp.running():
	case now >= c.icmp.nextAt:
		c.continueICMPCheck(now)
	default:
		c.wakeBy(c.icmp.nextAt)
	}
}
