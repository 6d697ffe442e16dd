package cluster

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/doctor"
)

const (
	// The warm-up has pauses, in which the path probing for a source port can finish.
	warmBursts, burstTrips = 16, 4
	warmPause              = 2 * time.Millisecond
	// With longPause it outlasts a slow search, and an endpoint's move to another queue.
	longPause = 50 * time.Millisecond

	timedTrips = 101
	shortSize  = 8
	// largeSize takes enough full packets for the link to notice that none arrives.
	largeSize = 256 << 10
)

// A view is what one host has seen of another.
type view struct {
	Reached      bool   `json:"r,omitempty"`
	SpareReached bool   `json:"s,omitempty"`
	Trouble      string `json:"t,omitempty"` // after it was reached
	// Sent and Received say whether most short messages went through AF_XDP.
	Sent      bool          `json:"tx,omitempty"`
	Received  bool          `json:"rx,omitempty"`
	RoundTrip time.Duration `json:"rt,omitempty"`
	Agreed    int           `json:"a,omitempty"`
	Payload   int           `json:"p,omitempty"`
	Detour    bool          `json:"d,omitempty"`
	LeavesBy  string        `json:"l,omitempty"`

	peer int
}

func (m *member) reachAll(ctx context.Context, hosts []Host) []view {
	views := make([]view, len(hosts))
	var group sync.WaitGroup
	for other, host := range hosts {
		if v := &views[other]; other != m.self {
			if m.endpoint != nil && host.Addr.IsValid() {
				v.LeavesBy = doctor.LeavesBy(hosts[m.self].Addr.Addr(), host.Addr.Addr())
			}
			group.Go(func() { v.peer, v.Reached = reach(ctx, m.endpoint, host.Addr) })
			group.Go(func() { _, v.SpareReached = reach(ctx, m.spare, host.Spare) })
		}
	}
	group.Wait()
	return views
}

func reach(ctx context.Context, from *xnic.Endpoint, to netip.AddrPort) (peer int, ok bool) {
	if from == nil || !to.IsValid() {
		return 0, false
	}
	peer, err := from.Connect(ctx, to.String())
	return peer, err == nil
}

// A session is one side of a pair's measurement. The leader sends, and the other echoes.
type session struct {
	endpoint *xnic.Endpoint
	peer     int
	leads    bool
	timeout  time.Duration
}

func (m *member) measure(ctx context.Context, v *view, leads bool) {
	// The link's own time-out comes first, and has the better explanation.
	s := session{endpoint: m.endpoint, peer: v.peer, leads: leads, timeout: 2 * m.Timeout}
	if s.findPath(ctx, v) != nil {
		v.Trouble = "the connection is made, and then short messages stop"
	} else if s.sizeLarge(ctx, v) != nil {
		v.Trouble = "short messages pass, and large ones do not: look for a link with a very small MTU"
	}
}

// findPath measures again, with longer pauses, if either end saw RSS misses.
func (s session) findPath(ctx context.Context, v *view) error {
	if err := s.timeShort(ctx, v, warmPause); err != nil {
		return err
	}
	var own, other [1]byte
	if s.endpoint.Info().Device == xnic.DeviceXDP && !v.Received {
		own[0] = 1
	}
	if err := s.trip(ctx, own[:], other[:]); err != nil || own[0]|other[0] == 0 {
		return err
	}
	return s.timeShort(ctx, v, longPause)
}

func (s session) timeShort(ctx context.Context, v *view, pause time.Duration) error {
	message := make([]byte, shortSize)
	for range warmBursts {
		if _, err := s.trips(ctx, message, burstTrips); err != nil {
			return err
		}
		if s.leads {
			time.Sleep(pause)
		}
	}
	before := s.endpoint.Stats().Device
	times, err := s.trips(ctx, message, timedTrips)
	if err != nil {
		return err
	}
	after := s.endpoint.Stats().Device
	v.Sent = after.XDPSent-before.XDPSent > after.KernelSent-before.KernelSent
	v.Received = after.XDPReceived-before.XDPReceived > after.KernelReceived-before.KernelReceived
	slices.Sort(times)
	v.RoundTrip = times[len(times)/2]
	return nil
}

func (s session) sizeLarge(ctx context.Context, v *view) error {
	if _, err := s.trips(ctx, make([]byte, largeSize), 1); err != nil {
		return err
	}
	// After this the echo has arrived too, so both sides have found their size.
	if _, err := s.trips(ctx, nil, 1); err != nil {
		return err
	}
	route, _ := s.endpoint.Route(s.peer)
	v.Agreed = route.AgreedPayload
	v.Payload = route.Payload
	v.Detour = route.Detour
	return nil
}

func (s session) trips(ctx context.Context, message []byte, count int) ([]time.Duration, error) {
	times := make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		if err := s.trip(ctx, message, message); err != nil {
			return nil, err
		}
		times[i] = time.Since(start)
	}
	return times, nil
}

func (s session) trip(ctx context.Context, out, in []byte) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if s.leads {
		if err := s.endpoint.Send(ctx, s.peer, 0, out); err != nil {
			return err
		}
	}
	if _, err := s.endpoint.Recv(ctx, s.peer, 0, in); err != nil || s.leads {
		return err
	}
	return s.endpoint.Send(ctx, s.peer, 0, out)
}

// A Pair is what two hosts have found out about the network between them.
type Pair struct {
	A       int  `json:"a"` // indices of Report.Hosts
	B       int  `json:"b"`
	Reached bool `json:"reached"`
	// OtherPortReached says that the hosts reach each other on ports that they picked.
	OtherPortReached bool   `json:"other_port_reached,omitempty"`
	Trouble          string `json:"trouble,omitempty"`

	Out  Direction `json:"a_to_b,omitzero"`
	Back Direction `json:"b_to_a,omitzero"`
	// Latency is half the median round trip of a short message.
	Latency time.Duration `json:"latency_ns,omitempty"`
}

// A Direction is one direction of a pair.
type Direction struct {
	// SentByXDP and ReceivedByXDP say where each end counted most short messages.
	SentByXDP     bool `json:"sent_by_xdp"`
	ReceivedByXDP bool `json:"received_by_xdp"`
	// Detour says that the sender uses the kernel fallback, since its AF_XDP frames do not arrive.
	Detour bool `json:"detour,omitempty"`
	// LeavesBy is the interface that the sender's route picks, if that is not its endpoint's.
	LeavesBy string `json:"leaves_by,omitempty"`
	// AgreedPayload is the largest UDP payload that both ends take, and Payload the
	// largest that arrives.
	AgreedPayload int `json:"agreed_payload"`
	Payload       int `json:"payload"`
}

// pairUp joins what each of two hosts has seen of the other.
func pairUp(views [][]view) (pairs []Pair) {
	for a := range views {
		for b := a + 1; b < len(views); b++ {
			ab := views[a][b]
			ba := views[b][a]
			pairs = append(pairs, Pair{
				A: a, B: b, Reached: ab.Reached && ba.Reached, OtherPortReached: ab.SpareReached && ba.SpareReached,
				Trouble: cmp.Or(ab.Trouble, ba.Trouble), Out: directionOf(ab, ba), Back: directionOf(ba, ab), Latency: ab.RoundTrip / 2,
			})
		}
	}
	return pairs
}

func directionOf(from, to view) Direction {
	return Direction{SentByXDP: from.Sent, ReceivedByXDP: to.Received, Detour: from.Detour, AgreedPayload: from.Agreed,
		Payload: from.Payload, LeavesBy: from.LeavesBy}
}

func (p Pair) works() bool  { return p.Reached && p.Trouble == "" }
func (p Pair) payload() int { return min(p.Out.Payload, p.Back.Payload) }

func (w Direction) path() string {
	switch {
	case w.SentByXDP && w.ReceivedByXDP:
		return "xdp"
	case w.SentByXDP:
		return "xdp>udp"
	case w.ReceivedByXDP:
		return "udp>xdp"
	}
	return "udp"
}
