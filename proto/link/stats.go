package link

import (
	"reflect"
	"time"
)

// Stats counts a station's packets.
type Stats struct {
	PacketsSent     uint64 `json:"packets_sent"`
	PacketsReceived uint64 `json:"packets_received"`
	// BulkSent and AcksSent count those of PacketsSent that were on the bulk lane,
	// and that held only acknowledgements.
	BulkSent uint64 `json:"bulk_sent"`
	AcksSent uint64 `json:"acks_sent"`
	// InTrains counts those that were sent in GSO batches, and FromTrains the datagrams
	// that peers sent so. TrainsSuspended counts the times that a connection gave GSO
	// up for a while, since its batches did not arrive.
	InTrains        uint64 `json:"in_trains"`
	FromTrains      uint64 `json:"from_trains"`
	TrainsSuspended uint64 `json:"trains_suspended"`
	// Resent counts packets whose content had been sent before, Lost those that were
	// found to be missing, and Probes those sent on a probe time-out (PTO).
	Resent uint64 `json:"resent"`
	Lost   uint64 `json:"lost"`
	Probes uint64 `json:"probes"`
	// Late counts those of Lost that arrived after all.
	Late uint64 `json:"late"`
	// Marked counts our packets that peers have reported as marked by ECN, and MarksReceived the peers' packets
	// that came so. ECNSuspended counts the times that a connection gave ECN up for a while.
	Marked        uint64 `json:"marked"`
	MarksReceived uint64 `json:"marks_received"`
	ECNSuspended  uint64 `json:"ecn_suspended"`
	// Paced counts the times that pacing has made a connection wait.
	Paced uint64 `json:"paced"`
	// Scouts counts path probes. Steered counts the times that a
	// connection changed its source port to hit the peer's queue, Shrunk those that it
	// found a smaller MTU on the way, and Detours those that it found the kernel fallback needed.
	Scouts  uint64 `json:"scouts"`
	Steered uint64 `json:"steered"`
	Shrunk  uint64 `json:"shrunk"`
	Detours uint64 `json:"detours"`
	// Migrations counts the times that a connection followed its peer to a new address.
	Migrations uint64 `json:"migrations"`

	// The rest count datagrams that were dropped.
	Malformed uint64 `json:"malformed"` // junk, or cut short
	Unknown   uint64 `json:"unknown"`   // for no connection of ours
	Forged    uint64 `json:"forged"`    // failed its seal or checksum
	Repeated  uint64 `json:"repeated"`  // a duplicate or a replay
	Refused   uint64 `json:"refused"`   // a hello that was turned down
	Deferred  uint64 `json:"deferred"`  // an early packet or a hello that found no room, and will be sent again
}

// Add adds the counters of another station.
func (s *Stats) Add(other *Stats) {
	sum, term := reflect.ValueOf(s).Elem(), reflect.ValueOf(other).Elem()
	for i := range sum.NumField() {
		sum.Field(i).SetUint(sum.Field(i).Uint() + term.Field(i).Uint())
	}
}

// A Route describes how packets travel to a peer.
type Route struct {
	// AgreedPayload is the largest datagram that both ends take, and Payload the
	// largest that the path between them is thought to carry.
	AgreedPayload int           `json:"agreed_payload"`
	Payload       int           `json:"payload"`
	RoundTrip     time.Duration `json:"round_trip_ns"`
	// Steered says that we send from another port than our own, to hit the peer's
	// queue, and Astray that the peer's packets miss ours (an RSS miss).
	Steered bool `json:"steered"`
	Astray  bool `json:"astray"`
	// Detour says that we use the kernel fallback, since direct frames were found not to arrive.
	Detour bool `json:"detour"`
	// Window is how many bytes congestion control lets be in flight, and PacingRate how many it lets leave in a second.
	Window     int     `json:"window"`
	PacingRate float64 `json:"pacing_rate"`
	// ECN says that our packets ask switches to mark them rather than drop them.
	ECN bool `json:"ecn"`
}

// Route describes the connection, and reports false unless it is open.
func (c *Conn) Route() (Route, bool) {
	if c.state != open {
		return Route{}, false
	}
	m := &c.paths
	return Route{
		AgreedPayload: m.mtu.agreed, Payload: m.mtu.payload, RoundTrip: c.recovery.rtt.smoothed,
		Steered: m.steered(), Astray: m.reporter.missesQueue(), Detour: m.fallback.needed,
		Window: c.recovery.controller.Window(), PacingRate: c.recovery.controller.BytesPerSecond(), ECN: m.options.ECN,
	}, true
}

// RoundTrips sums up the smoothed round trips of the connections that have measured one.
type RoundTrips struct {
	Connections int           `json:"connections"`
	Mean        time.Duration `json:"mean_ns"`
	Longest     time.Duration `json:"longest_ns"`
}

// AddRoundTrips adds the station's connections to r.
func (s *Station) AddRoundTrips(r *RoundTrips) {
	for c := range s.conns.all.All() {
		if trip := c.recovery.rtt.smoothed; trip > 0 {
			r.Connections++
			r.Mean += (trip - r.Mean) / time.Duration(r.Connections)
			r.Longest = max(r.Longest, trip)
		}
	}
}
