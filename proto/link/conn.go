package link

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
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
type Conn struct {
	// Trunk says that it carries the channels of many endpoints. The side that dials
	// sets it before Open.
	Trunk bool

	station *Station
	handler channel.Handler
	state   state
	id      wire.ConnID
	addr    netip.AddrPort
	path    device.Path
	session *session

	dial     *dial     // while dialing
	answered *greeting // if the peer dialed

	maxPayload int // as the ends have agreed
	mtu        pathMTU
	out        outStream
	in         inStream
	bulk       transfers

	flights    [wire.Lanes]flight
	histories  [wire.Lanes]history
	rtt        rtt
	congestion congestion
	railway    railway
	lastLane   wire.Lane
	ackDue     bool
	ackAt      time.Duration
	giveUpAt   time.Duration // while closing, from the first transmission on
	liveness   liveness
	rest       rest

	steering  steering
	detour    detour
	survey    *survey
	round     uint16      // the last of our surveys' rounds
	report    wire.Report // on the last of the peer's
	reportDue bool
	errand    bool // a report or a scout may be due

	node, readyNode, heldNode list.Node[Conn]
	wakeAt                    time.Duration // its place in the station's timers
	heapIndex                 int

	// No ordinary packet touches the rest, which is last so that it takes no room in the cache.
	local     netip.Addr // the address that the peer sends to, where a wildcard device has told it
	icmp      icmpCheck
	validator *pathValidator // nil unless the peer has been heard from another address
}

func (c *Conn) init() {
	c.out.end, c.in.next = firstOffset, firstOffset
	for lane := range c.flights {
		c.flights[lane] = flight{base: firstNumber, lossAt: Never}
		c.histories[lane].floor = firstNumber
	}
}

// Addr returns the peer's address.
func (c *Conn) Addr() netip.AddrPort { return c.addr }

// adopt takes the outcome of a handshake into use.
func (c *Conn) adopt(session *session) {
	c.session = session
	c.maxPayload = min(c.station.config.MaxPayload, int(session.peer.MaxPayload))
	c.mtu.set(c.maxPayload)
	c.congestion = newCongestion(int(session.peer.Backlog))
}

// establish is called for the first sealed packet, which proves that the peer is live.
func (c *Conn) establish() {
	c.state = open
	c.dial = nil
	c.liveness = liveness{checkedAt: c.liveness.checkedAt}
	c.icmp = icmpCheck{}
	// An offer left from dialing at once could be confirmed late, and make a second connection.
	offers := c.station.offers
	offers.remove(offers.on(addrPair{remote: c.addr, local: c.local}))
	c.handler.Opened()
}

// Open implements channel.Channel.
func (c *Conn) Open() {
	if c.state == dormant {
		c.state = dialing
		c.makeReady()
	}
}

// MaxRecord implements channel.Channel. A record fits in a packet with one short acknowledgement.
func (c *Conn) MaxRecord() int {
	return MaxRecord(c.maxPayload)
}

// MaxRecord returns the size of the largest record in datagrams of maxPayload bytes.
func MaxRecord(maxPayload int) int {
	return maxPayload - wire.OrderedHeaderLen - wire.MinAckLen - wire.StreamHeaderLen - sealLen
}

// Close implements channel.Channel.
func (c *Conn) Close(linger bool) {
	if c.state != open {
		c.remove()
		return
	}
	c.state, c.handler = closing, nil
	c.endSurvey()
	c.bulk.clear(c.station)
	if !linger {
		c.dropOutput()
	}
	c.ackDue = c.ackDue || c.owesAck()
	c.out.push = true
	c.makeReady()
}

// finishClosing removes a closing connection that has nothing left to say, or no time.
func (c *Conn) finishClosing() {
	now := c.station.now
	if c.giveUpAt == 0 {
		c.giveUpAt = now + linger
		c.wakeBy(c.giveUpAt)
	}
	if c.out.segments.Len() == 0 && !c.ackDue || now >= c.giveUpAt {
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
	if c.state == gone {
		return
	}
	s := c.station
	c.state, c.handler = gone, nil
	if s.recent == c {
		s.recent = nil
	}
	if s.late.conn == c {
		s.late.conn = nil
	}
	c.endSurvey()
	c.goHome()
	c.dropOutput()
	c.in.clear(s)
	c.bulk.clear(s)
	c.node.Unlink()
	c.readyNode.Unlink()
	c.heldNode.Unlink()
	s.timers.cancel(c)
	delete(s.byID, c.id)
	s.byAddr.Remove(c.addr, c)
	if c.answered != nil {
		delete(s.welcomes, c.answered.echo)
	}
}

func (c *Conn) makeReady() {
	if !c.readyNode.Linked() {
		c.station.ready.PushBack(&c.readyNode, c)
	}
}
