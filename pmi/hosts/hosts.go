// Package hosts reads the hosts of a job from a list, a hostfile or a batch
// system's allocation, and places ranks on them. docs/hosts.md describes the forms.
//
// Every name and user that it returns is safe as an argument of ssh.
package hosts

import (
	"errors"
	"fmt"
	"strconv"
)

// The limits make a slip such as n[1-999999999] an error, not a wait.
const (
	MaxHosts = 1 << 16 // distinct hosts in a job
	MaxRanks = 1 << 20 // ranks in a job, and slots on all its hosts
)

var (
	errNoHosts      = errors.New("no hosts: name at least one")
	errTooManyHosts = fmt.Errorf("more than the limit of %d hosts: check the ranges", MaxHosts)
	errTooManySlots = fmt.Errorf("more than the limit of %d slots in all: check the counts", MaxRanks)
)

// A Host is a machine that can run ranks.
type Host struct {
	Name     string // a name or an address, without brackets
	User     string // "" leaves the choice to the remote shell
	Port     int    // of the remote shell; 0 leaves the choice to it
	Slots    int    // the host's share of the ranks; 0 if not stated
	MaxSlots int    // ranks that it must never exceed; 0 if not stated
}

// share is the number of slots that the host counts for.
func (h Host) share() int { return max(h.Slots, 1) }

// An address tells hosts apart: two ports of one name may lead to two machines.
type address struct {
	name string
	port int
}

// A hostSet collects hosts in order of first mention. Each mention takes at least
// one of MaxRanks slots, which bounds the work that any input can cause.
type hostSet struct {
	hosts []Host
	index map[address]int
	slots int
}

func (r *hostSet) add(h Host) error {
	r.slots += h.share()
	if r.slots > MaxRanks {
		return errTooManySlots
	}
	key := address{name: h.Name, port: h.Port}
	if i, repeated := r.index[key]; repeated {
		return r.hosts[i].merge(h)
	}
	if len(r.hosts) == MaxHosts {
		return errTooManyHosts
	}
	if r.index == nil {
		r.index = map[address]int{}
	}
	r.index[key] = len(r.hosts)
	r.hosts = append(r.hosts, h)
	return h.checkSlots()
}

// merge adds a later mention of the same host.
func (h *Host) merge(again Host) error {
	if again.User != h.User {
		return fmt.Errorf("%s is listed with user %q and with user %q: give it the same user each time", h.Name, h.User, again.User)
	}
	h.Slots = h.share() + again.share()
	h.MaxSlots += again.MaxSlots
	return h.checkSlots()
}

func (h Host) checkSlots() error {
	if h.MaxSlots != 0 && h.Slots > h.MaxSlots {
		return fmt.Errorf("%s has %d slots but max_slots=%d: lower the one or raise the other", h.Name, h.Slots, h.MaxSlots)
	}
	return nil
}

// parseCount reads a decimal number from 1 to limit.
func parseCount(what, text string, limit int) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n < 1 || int(n) > limit {
		return 0, fmt.Errorf("%s is %.40q: write a whole number from 1 to %d", what, text, limit)
	}
	return int(n), nil
}
