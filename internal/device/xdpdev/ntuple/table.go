package ntuple

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

var errFull = errors.New("the NIC's table of rules is full")

// A table is a reading of a NIC's rules.
type table struct {
	rules         []spec
	size          int
	driverLocates bool // the driver finds a place for a new rule
}

func (d driver) read() (t table, err error) {
	r := &request{command: unix.ETHTOOL_GRXCLSRLCNT}
	if err := d(r); err != nil {
		return t, err
	}
	t.driverLocates = r.data&driverLocates != 0
	*r = request{command: unix.ETHTOOL_GRXCLSRLALL, count: maxListedRules}
	if err := d(r); err != nil {
		return t, err
	}
	t.size = int(r.data &^ driverLocates)
	for _, location := range slices.Clone(r.locations[:min(r.count, maxListedRules)]) {
		// One that cannot be read is not ours, and still has its place.
		r.command = unix.ETHTOOL_GRXCLSRULE
		r.spec = spec{location: location}
		if d(r) != nil {
			r.spec = spec{location: location}
		}
		t.rules = append(t.rules, r.spec)
	}
	return t, nil
}

func (t table) find(ours spec) (location uint32, found bool) {
	for _, rule := range t.rules {
		if rule.is(ours) {
			return rule.location, true
		}
	}
	return 0, false
}

// freeLocation picks a place of low priority. An insertion overwrites what is there, so each
// queue has places of its own, and processes that start together cannot pick the same.
func (t table) freeLocation(q Queue) (uint32, error) {
	if t.driverLocates {
		return anyLocation, nil
	}
	for at := t.size - 1 - q.ID; at >= 0; at -= max(q.Of, 1) {
		if !slices.ContainsFunc(t.rules, func(rule spec) bool { return rule.location == uint32(at) }) {
			return uint32(at), nil
		}
	}
	return 0, errFull
}
