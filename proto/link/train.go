package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// minTrain is how many full packets a message must make to be faster as a train.
	minTrain = 4
	// A lone message of so many goes as two trains, so that the peer opens the first while
	// we seal the second. The first is the longer, since nothing hides the opening of the second.
	splitTrain = 16

	// After trainStrikes losses in a row, each of a train that left once the last had
	// been noticed, trains are suspended for a time that doubles.
	trainStrikes    = 3
	firstSuspension = time.Second
	longSuspension  = 10 * time.Minute

	// crossDelay is how far a packet may fall behind one that went the other way.
	crossDelay = time.Millisecond
)

// A way is how a packet leaves the device. Each keeps its own packets in order.
type way uint8

const (
	singly way = iota
	byTrain
	ways = 2
)

// railway notices that trains do not arrive. Unlike other packets they meet both hosts'
// firewalls, and need the kernel's segmentation to work. What is lost is resent singly.
type railway struct {
	strikes    int
	struckAt   time.Duration
	reopensAt  time.Duration
	suspension time.Duration
	// trustedUntil is gsoTrust after a train left that has arrived.
	trustedUntil time.Duration

	// A packet of the train that made the last strike, in the flight of its lane. It may yet arrive.
	accusedIn *flight
	accused   packetNumber
}

// arrived also ends a suspension, whose trains were then only late.
func (r *railway) arrived() { r.strikes, r.suspension, r.reopensAt, r.accusedIn = 0, 0, 0, nil }

// hear looks for the accused packet in an acknowledgement whose largest number is before end.
// A peer that is short of cores often reads a probe before the train that it was sent for.
func (r *railway) hear(ack wire.Ack, end packetNumber) {
	for i := range ack.Runs() {
		gap, length := ack.Run(i)
		if end -= gap + length; end <= r.accused && r.accused < end+length {
			r.arrived()
		}
	}
}

func (r *railway) lost(f *flight, i int, now time.Duration) (suspended bool) {
	if f.packets.At(i).sentAt < r.struckAt {
		return false
	}
	if !f.packets.At(i).coupled && i+1 < f.packets.Len() && f.packets.At(i+1).coupled {
		i++ // a train's first packet cannot vouch for it
	}
	r.accusedIn, r.accused = f, f.base+uint64(i)
	if r.strikes, r.struckAt = r.strikes+1, now; r.strikes < trainStrikes {
		return false
	}
	r.suspension = min(max(2*r.suspension, firstSuspension), longSuspension)
	r.reopensAt = now + r.suspension
	return true
}

// blame counts the loss of a flight's packet i against its size and, if it was in a train, against trains.
// Either may be the cause, and a survey of sizes goes singly.
func (c *Conn) blame(f *flight, i, weight int) {
	p := f.packets.At(i)
	c.noteLoss(p.size, weight)
	if p.way == byTrain && c.railway.lost(f, i, c.station.now) {
		c.congestion.trainLoss = 0 // it says nothing of what now goes singly
		c.station.Stats.TrainsSuspended++
	}
}

// trainFor returns the path for a train, if that is how a lane's next packets should go.
func (c *Conn) trainFor(lane wire.Lane) device.Path {
	if lane == wire.Ordered && c.out.whole < minTrain || !c.mayJoinTrain(lane) || c.station.now < c.railway.reopensAt ||
		lane == wire.Bulk && len(c.bulk.unsent.Front().data) <= minTrain*c.mtu.cut {
		return nil
	}
	return c.path.Train()
}

// mayJoinTrain reports whether a lane's next packet has new data, and room in the window.
func (c *Conn) mayJoinTrain(lane wire.Lane) bool {
	switch {
	case c.flights[lane].probeDue || c.inFlight() >= c.congestion.packets():
		return false
	case lane == wire.Bulk:
		return c.bulk.ready() && c.bulk.lost.Len() == 0
	}
	return c.out.ready() && c.out.lost.Len() == 0
}

// sendTrain sends up to budget packets of one lane, which are thus of one size.
func (c *Conn) sendTrain(path device.Path, lane wire.Lane, budget int) (sent int) {
	if lane == wire.Ordered && c.out.whole >= splitTrain && c.inFlight() <= 1 {
		budget = min(budget, c.out.whole*5/8+1)
		defer c.station.network.Flush()
	}
	for ; sent < budget && c.mayJoinTrain(lane) && c.sendOn(path, byTrain, lane); sent++ {
		c.station.Stats.InTrains++
		if packets := &c.flights[lane].packets; sent > 0 && packets.Len() > 1 {
			last := packets.At(packets.Len() - 1)
			last.coupled = last.size <= packets.At(packets.Len()-2).size
		}
	}
	return sent
}
