package sim

import (
	"bytes"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
)

// A client is a process that uses the server in one way, with one call at a time.
type client struct {
	*actor
	pending  int    // its calls that have not returned
	answered uint64 // the serial number after that of its last call with a reply
	done     bool   // it starts no more
	vanished bool
	litters  bool // it sends what the server never receives, so its Close may fail
	stopped  bool // it receives nothing of what the server sends it
}

func (s *service) addClient(run func(*client)) *client {
	c := &client{actor: s.newActor(1 + len(s.clients))}
	s.clients = append(s.clients, c)
	c.after(s.upTo(s.span/4), func() { run(c) })
	return c
}

func (c *client) server() int { return c.PeerAt(Addr(0)) }

// send is a blocking send. then is told whether it has succeeded.
func (c *client) send(tag uint64, size int, then func(serial uint64, ok bool)) {
	s := c.service
	if c.done {
		return
	}
	d, serial := &delivery{from: c, size: size, afterCrash: s.crashed}, uint64(len(s.deliveries))
	s.deliveries = append(s.deliveries, d)
	c.pending++
	c.watch(c.Messages.Send(msg.Envelope{Peer: c.server(), Tag: tag, Data: serial}, Content(serial, size)), func(_ msg.Status, err error) {
		d.sent = err == nil
		c.excuse("send", err)
		then(serial, err == nil)
		c.returned()
	})
}

func (c *client) excuse(what string, err error) {
	if err != nil && !c.service.crashes {
		c.service.failf("%v: a %s has failed for no reason: %v", c.Addr, what, err)
	}
}

func (c *client) returned() {
	c.pending--
	if c.done {
		c.closeWhenDone()
	}
}

func (c *client) closeWhenDone() {
	c.done = true
	if c.pending == 0 {
		c.Close()
	}
}

// vanish ends the process with no sign of that, as when its host drops off the network.
func (c *client) vanish() {
	c.service.tally["vanished"]++
	c.vanished = true
	c.Pause(4 * phaseLimit)
	c.ended = true
}

// changePort moves a connected client, as a NAT does that has forgotten it.
func (c *client) changePort() {
	if c.Ended() || c.closing {
		return
	}
	if _, open := c.Route(c.server()); open {
		c.Move(netip.AddrPortFrom(c.Addr.Addr(), c.Addr.Port()+1))
	}
}

func (c *client) sendSeldom() {
	s := c.service
	c.send(tagOneWay, s.random.IntN(c.ShortLimit()+1), func(uint64, bool) {
		c.after(time.Second/2+s.upTo(time.Second), c.sendSeldom)
	})
}

// flood sends as fast as it can, and then closes with the server far behind.
func (c *client) flood() {
	s := c.service
	left, size := 600, choose(s.random, 8, 1000, 5000)
	if s.work == slowWork {
		left = 30
	}
	var next func(uint64, bool)
	next = func(_ uint64, ok bool) {
		left--
		if left == 0 || !ok {
			c.closeWhenDone()
		}
		c.send(tagOneWay, size, next)
	}
	c.send(tagOneWay, size, next)
}

func (c *client) upload() {
	s := c.service
	c.send(tagOneWay, 40_000+s.random.IntN(largestUpload-40_000), func(uint64, bool) {
		c.after(s.upTo(300*time.Millisecond), c.upload)
	})
}

// uploadSlowly has two uploads and a short message under way, from a process that seldom runs.
func (c *client) uploadSlowly() {
	s := c.service
	s.slowUploads = true
	var stutter func()
	stutter = func() {
		if !c.Ended() {
			c.Pause(99 * time.Millisecond)
			s.after(99*time.Millisecond+2*time.Microsecond, stutter)
		}
	}
	stutter()
	c.upload()
	c.upload()
	c.sendSeldom()
}

// litter leaves a message that nobody will receive, and ends.
func (c *client) litter() {
	c.litters = true
	op := c.Messages.Send(msg.Envelope{Peer: c.server(), Tag: tagLitter}, make([]byte, 20_000))
	c.Messages.Detach(op)
	c.after(100*time.Millisecond, c.closeWhenDone)
}

// stopReading has the server send it a flood, of which it receives nothing.
func (c *client) stopReading() {
	c.stopped = true
	c.send(tagOneWay, 1000, func(uint64, bool) {})
}

// call makes calls in a loop, and abandons some before their reply can have come.
func (c *client) call() {
	s, began := c.service, c.service.network.Now
	again := func() { c.after(s.upTo(100*time.Millisecond), c.call) }
	c.send(tagCall, 64, func(serial uint64, ok bool) {
		if !ok {
			again()
			return
		}
		reply := make([]byte, 8)
		op := c.Messages.Recv(msg.Match{Peer: c.server(), Tag: tagReply + serial}, reply)
		if s.work < 100*time.Millisecond && s.random.IntN(3) == 0 {
			s.tally["abandoned"]++
			c.Messages.Abandon(op)
			c.after(0, c.call)
			return
		}
		c.pending++
		c.watch(op, func(_ msg.Status, err error) {
			c.excuse("call", err)
			if err == nil {
				c.checkReply(serial, reply, s.network.Now-began)
			}
			again()
			c.returned()
		})
	})
}

func (c *client) checkReply(serial uint64, reply []byte, took time.Duration) {
	s := c.service
	if !bytes.Equal(reply, Content(serial, len(reply))) {
		s.failf("%v: call %d has the wrong reply", c.Addr, serial)
	}
	// All earlier replies have come too, and each must have been swallowed.
	if queued := c.Messages.Stats().Queued; queued > 0 && s.workers == 1 {
		s.failf("%v: %d replies to abandoned calls are left", c.Addr, queued)
	}
	// A slow upload that the pool has no room for does hold a receive.
	if s.faulty || s.crashes || s.slowUploads && s.config.Limits.Unexpected < 10*largestUpload {
		return
	}
	s.tally["timed calls"]++
	if limit := s.fairDelay(c.unanswered(serial)); took > limit {
		s.failf("%v: a call took %v, and its fair delay is %v", c.Addr, took, limit)
	}
}

// unanswered returns how many calls in a row the client has made, up to one, with no wait between.
func (c *client) unanswered(serial uint64) (calls int) {
	for _, d := range c.service.deliveries[c.answered : serial+1] {
		if d.from == c {
			calls++
		}
	}
	c.answered = serial + 1
	return calls
}

// fairDelay returns how long so many calls of one client may take if every other client has
// one turn before each, and the clients that vanish cost one stall between them.
func (s *service) fairDelay(calls int) time.Duration {
	roundTrip := 2*s.network.Faults.Delay + time.Millisecond/5
	const tripsOfAnUpload, stall = 6, 350 * time.Millisecond
	turn := s.work + tripsOfAnUpload*roundTrip
	delay := stall + time.Duration(calls*(len(s.clients)+1))*turn
	if s.slowUploads {
		delay += stall // Each holds a receive until it is found to be slow.
	}
	return delay
}
