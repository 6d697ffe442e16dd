// Package cluster checks the network between the hosts of a job, with real endpoints.
//
// The first rank on each host speaks for it. All that the ranks tell each other goes
// through the launcher, so that a broken network cannot hide its own report.
package cluster

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/bootstrap"
)

// Config is the same on every rank.
type Config struct {
	Interface string // a name or a subnet; if empty, the network is picked as for any job
	Port      uint16 // 0 picks any
	// Timeout is how long a host may stay silent before it counts as unreachable.
	Timeout time.Duration
}

// A member is a rank that takes part in the check.
type member struct {
	Config
	store bootstrap.Store
	// speakers holds the first rank of each host.
	speakers []int
	// self is the number of this rank's host, or -1 if another rank speaks for it.
	self    int
	station station
}

// Check must be called by every rank. Rank 0 gets the report, and the others nil.
func Check(ctx context.Context, store bootstrap.Store, config Config) (*Report, error) {
	// An endpoint needs the key, which the muster gives last. So the ports are told
	// later, and until then the rank keeps addresses apart.
	roster, err := bootstrap.Join(ctx, store, bootstrap.Request{Interface: config.Interface}, func(seat bootstrap.Assignment) (netip.AddrPort, error) {
		return netip.AddrPortFrom(seat.Addr, uint16(store.Rank())), nil
	})
	if err != nil {
		return nil, err
	}
	m := member{Config: config, store: store}
	for rank, host := range roster.Hosts {
		if host == len(m.speakers) {
			m.speakers = append(m.speakers, rank)
		}
	}
	if len(m.speakers) == 1 {
		return nil, ErrOneHost
	}
	var own Host
	if m.self = slices.Index(m.speakers, store.Rank()); m.self >= 0 {
		own = m.station.open(config, roster.Addrs[store.Rank()].Addr(), roster.Key)
		defer m.station.close()
	}
	return m.check(ctx, own)
}

// ErrOneHost is what every rank gets if there is no network to check.
var ErrOneHost = errors.New("all ranks are on one host")

func (m *member) check(ctx context.Context, own Host) (*Report, error) {
	hosts, err := exchange(ctx, m, "host", own, m.self >= 0)
	if err != nil {
		return nil, err
	}
	// All pairs connect at once, so that any number of broken ones cost one time-out.
	views := m.reachAll(ctx, hosts)
	reached := make(reachList, len(views))
	for host, v := range views {
		reached[host] = v.Reached
	}
	reach, err := exchange(ctx, m, "reach", reached, m.self >= 0)
	if err != nil {
		return nil, err
	}
	for round := range rounds(len(m.speakers)) {
		if other := partner(m.self, round, len(m.speakers)); other >= 0 && reached[other] && reach[other][m.self] {
			m.measure(ctx, &views[other], m.self < other)
		}
		if err := m.store.Barrier(ctx); err != nil {
			return nil, err
		}
	}
	all, err := exchange(ctx, m, "views", views, m.self == 0)
	if err != nil || m.self != 0 {
		return nil, err
	}
	return judge(hosts, pairUp(all), m.Port), nil
}
