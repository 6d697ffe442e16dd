// Package cluster checks the network between the hosts of a job, with real endpoints.
//
// The first rank on each host represents it. All that the ranks tell each other goes
// through the launcher, so that a broken network cannot hide its own report.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	// firstRanks holds the first rank of each host.
	firstRanks []int
	// self is the number of this rank's host, or -1 if another rank represents it.
	self int
	endpoints
}

// Check must be called by every rank. Rank 0 gets the report, and the others nil.
func Check(ctx context.Context, store bootstrap.Store, config Config) (*Report, error) {
	// An endpoint needs the key, which the bootstrap yields last. So the ports are
	// exchanged later, and until then the rank serves as a port to keep the addresses distinct.
	ranks, err := bootstrap.Join(ctx, store, bootstrap.Request{Interface: config.Interface},
		func(own bootstrap.Assignment) (netip.AddrPort, error) {
			return netip.AddrPortFrom(own.Addr, uint16(store.Rank())), nil
		})
	if err != nil {
		return nil, err
	}
	m := member{Config: config, store: store}
	for rank, host := range ranks.Hosts {
		if host == len(m.firstRanks) {
			m.firstRanks = append(m.firstRanks, rank)
		}
	}
	if len(m.firstRanks) == 1 {
		return nil, ErrOneHost
	}
	var own Host
	m.self = slices.Index(m.firstRanks, store.Rank())
	if m.self >= 0 {
		own = m.open(config, ranks.Addrs[store.Rank()].Addr(), ranks.Key)
		defer m.close()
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
	for round := range rounds(len(m.firstRanks)) {
		if other := partner(m.self, round, len(m.firstRanks)); other >= 0 && reached[other] && reach[other][m.self] {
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

// A reachList says for each host whether it has answered.
type reachList []bool

// exchange publishes this host's value and, if listen is set, returns the values of all hosts.
func exchange[T Host | reachList | []view](ctx context.Context, m *member, step string, mine T, listen bool) ([]T, error) {
	key := func(host int) string { return fmt.Sprintf("xnic1-doctor-%s-%d", step, host) }
	if m.self >= 0 {
		text, err := json.Marshal(mine)
		if err == nil {
			err = m.store.PutBytes(ctx, key(m.self), text)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := m.store.Barrier(ctx); err != nil || !listen {
		return nil, err
	}
	all := make([]T, len(m.firstRanks))
	for host := range all {
		text, err := m.store.GetBytes(ctx, key(host))
		if err == nil {
			err = json.Unmarshal(text, &all[host])
		}
		if err != nil {
			return nil, fmt.Errorf("hear from rank %d: %w", m.firstRanks[host], err)
		}
	}
	return all, nil
}

// rounds returns how many it takes for all pairs of hosts to meet, each host in one
// pair at a time, so that its counters and its latency belong to that pair.
func rounds(hosts int) int { return hosts }

// partner returns whom a host meets in a round, or -1. Two meet when their numbers add up to the round.
func partner(host, round, hosts int) int {
	if other := (round - host + hosts) % hosts; host >= 0 && other != host {
		return other
	}
	return -1
}
