package cluster

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
)

const (
	// The warm-up has pauses, in which the search for source ports can end.
	warmBursts, burstTrips = 16, 4
	warmPause              = 2 * time.Millisecond
	// With longPause it outlasts an unlucky search, and an endpoint's move to another queue.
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

	peer int
}

func (m *member) reachAll(ctx context.Context, hosts []Host) []view {
	views := make([]view, len(hosts))
	var group sync.WaitGroup
	for other, host := range hosts {
		if v := &views[other]; other != m.self {
			group.Go(func() { v.peer, v.Reached = reach(ctx, m.station.endpoint, host.Addr) })
			group.Go(func() { _, v.SpareReached = reach(ctx, m.station.spare, host.Spare) })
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

// A meeting is one side of a pair's measurement. The leader sends, and the other echoes.
type meeting struct {
	endpoint *xnic.Endpoint
	peer     int
	leads    bool
	patience time.Duration
}

func (m *member) measure(ctx context.Context, v *view, leads bool) {
	// The link's own time-out comes first, and has the better explanation.
	meeting := meeting{endpoint: m.station.endpoint, peer: v.peer, leads: leads, patience: 2 * m.Timeout}
	if meeting.findPath(ctx, v) != nil {
		v.Trouble = "the connection is made, and then short messages stop"
	} else if meeting.sizeLarge(ctx, v) != nil {
		v.Trouble = "short messages pass, and large ones do not: look for a link with a very small MTU"
	}
}

// findPath gives a second chance to a pair of which either end has had its queue missed.
func (m meeting) findPath(ctx context.Context, v *view) error {
	if err := m.timeShort(ctx, v, warmPause); err != nil {
		return err
	}
	var own, other [1]byte
	if m.endpoint.Info().Device == xnic.DeviceXDP && !v.Received {
		own[0] = 1
	}
	if err := m.trip(ctx, own[:], other[:]); err != nil || own[0]|other[0] == 0 {
		return err
	}
	return m.timeShort(ctx, v, longPause)
}

func (m meeting) timeShort(ctx context.Context, v *view, pause time.Duration) error {
	message := make([]byte, shortSize)
	for range warmBursts {
		if _, err := m.trips(ctx, message, burstTrips); err != nil {
			return err
		}
		if m.leads {
			time.Sleep(pause)
		}
	}
	before := m.endpoint.Stats().Device
	times, err := m.trips(ctx, message, timedTrips)
	if err != nil {
		return err
	}
	after := m.endpoint.Stats().Device
	v.Sent = after.XDPSent-before.XDPSent > after.KernelSent-before.KernelSent
	v.Received = after.XDPReceived-before.XDPReceived > after.KernelReceived-before.KernelReceived
	slices.Sort(times)
	v.RoundTrip = times[len(times)/2]
	return nil
}

func (m meeting) sizeLarge(ctx context.Context, v *view) error {
	if _, err := m.trips(ctx, make([]byte, largeSize), 1); err != nil {
		return err
	}
	// After this the echo has arrived too, so both sides have found their size.
	if _, err := m.trips(ctx, nil, 1); err != nil {
		return err
	}
	route, _ := m.endpoint.Route(m.peer)
	v.Agreed, v.Payload, v.Detour = route.AgreedPayload, route.Payload, route.Detour
	return nil
}

func (m meeting) trips(ctx context.Context, message []byte, count int) ([]time.Duration, error) {
	times := make([]time.Duration, count)
	for i := range times {
		start := time.Now()
		if err := m.trip(ctx, message, message); err != nil {
			return nil, err
		}
		times[i] = time.Since(start)
	}
	return times, nil
}

func (m meeting) trip(ctx context.Context, out, in []byte) error {
	ctx, cancel := context.WithTimeout(ctx, m.patience)
	defer cancel()
	if m.leads {
		if err := m.endpoint.Send(ctx, m.peer, 0, out); err != nil {
			return err
		}
	}
	if _, err := m.endpoint.Recv(ctx, m.peer, 0, in); err != nil || m.leads {
		return err
	}
	return m.endpoint.Send(ctx, m.peer, 0, out)
}
