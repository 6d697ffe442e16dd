package link

import (
	"fmt"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Referral is the cause with which a dial fails whose address is that of an endpoint
// behind a node manager. A trunk to Port, on the same host, reaches the endpoint.
type Referral struct{ Port uint16 }

func (r Referral) Error() string {
	return fmt.Sprintf("it is behind the node manager on port %d", r.Port)
}

// ReferTo makes the station answer each hello for its key with a referral.
func (s *Station) ReferTo(port uint16) { s.referral = port }

// Claims reports whether a datagram is surely for this one of several stations that
// share a device. Bounces and resets never are: each station checks them for itself.
func (s *Station) Claims(d *device.Datagram) bool {
	var header wire.Header
	var hello wire.Hello
	var reply wire.Reply
	switch {
	case d.ICMP != device.NoICMP:
		return false
	case header.Parse(d.Payload):
		return s.recent != nil && s.recent.id == header.Conn || s.UsesID(header.Conn)
	case hello.Parse(d.Payload):
		return hello.Key == s.keyID
	}
	return reply.Parse(d.Payload) && reply.Kind != wire.KindReset && s.byID[reply.Conn] != nil
}

// UsesID reports whether a connection or an offer has the id.
func (s *Station) UsesID(id wire.ConnID) bool { return s.byID[id] != nil || s.offers.byID[id] != nil }

// IsHello reports whether a datagram asks for a connection.
func IsHello(d *device.Datagram) bool {
	return d.ICMP == device.NoICMP && wire.KindOf(d.Payload) == wire.KindHello
}

// Unsent returns how many bytes of the stream have yet to be sent for the first time.
func (c *Conn) Unsent() int {
	if g := c.out.unsent; g != nil {
		return int(c.out.end - g.offset)
	}
	return 0
}

// Settled reports whether the peer has acknowledged the whole stream.
func (c *Conn) Settled() bool { return c.out.segments.Len() == 0 }

// Add adds the counters of another station.
func (s *Stats) Add(o *Stats) {
	*s = Stats{
		s.PacketsSent + o.PacketsSent, s.PacketsReceived + o.PacketsReceived, s.BulkSent + o.BulkSent, s.AcksSent + o.AcksSent,
		s.InTrains + o.InTrains, s.FromTrains + o.FromTrains, s.TrainsSuspended + o.TrainsSuspended,
		s.Resent + o.Resent, s.Lost + o.Lost, s.Probes + o.Probes, s.Scouts + o.Scouts, s.Steered + o.Steered, s.Shrunk + o.Shrunk, s.Detours + o.Detours,
		s.Migrations + o.Migrations,
		s.Malformed + o.Malformed, s.Unknown + o.Unknown, s.Forged + o.Forged,
		s.Repeated + o.Repeated, s.Refused + o.Refused, s.Deferred + o.Deferred,
	}
}
