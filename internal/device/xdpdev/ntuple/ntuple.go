// Package ntuple has a NIC steer a UDP address and port to one of its queues.
//
// A rule outlives its process, and has no field that could say who made it. So each is
// noted in a record first, and only a rule that equals its record is ever removed.
// The caller must own the queue, and be in its network namespace.
package ntuple

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// recordFolder is open to every user and, like the rules, lasts until the next boot.
const recordFolder = "/dev/shm"

// ErrRefused is matched by every failure to add a rule.
var ErrRefused = errors.New("cannot add an ntuple rule")

// A Queue is a receive queue of a NIC.
type Queue struct {
	Interface int
	MAC       [6]byte // tells apart interfaces of different namespaces
	ID, Of    int     // which queue, of how many
}

// A Rule is the one rule that xnic may have for a queue.
type Rule struct {
	queue  Queue
	driver driver
	record string // a symbolic link to the address, which is made in one step
}

func ruleFor(q Queue, d driver, folder string) *Rule {
	name := fmt.Sprintf("xnic-ntuple-%d-%x-%d-%d", os.Geteuid(), q.MAC, q.Interface, q.ID)
	return &Rule{queue: q, driver: d, record: filepath.Join(folder, name)}
}

// Steer adds a rule, in place of any that an earlier user of the queue left.
func Steer(q Queue, to netip.AddrPort) (*Rule, error) {
	r := ruleFor(q, driverOf(q.Interface), recordFolder)
	if err := r.install(to); err != nil {
		return nil, err
	}
	return r, nil
}

// Sweep removes the rule that an earlier user of the queue left, if there is one.
func Sweep(q Queue) error { return ruleFor(q, driverOf(q.Interface), recordFolder).Remove() }

func (r *Rule) install(to netip.AddrPort) error {
	err := r.Remove()
	if err == nil {
		err = r.insert(to)
	}
	if err != nil {
		return fmt.Errorf("%w for queue %d: %w; it takes CAP_NET_ADMIN, `ethtool -K INTERFACE ntuple on` and room among "+
			"the rules that `ethtool -n INTERFACE` lists, so see to those or turn the Ntuple option off", ErrRefused, r.queue.ID, err)
	}
	return nil
}

func (r *Rule) insert(to netip.AddrPort) error {
	t, err := r.driver.read()
	if err != nil {
		return err
	}
	ours := newSpec(to, r.queue.ID)
	if _, found := t.find(ours); found {
		return nil // somebody else's serves, and stays theirs
	}
	ours.location, err = t.freeLocation(r.queue)
	if err != nil {
		return err
	}
	if err := os.Symlink(to.String(), r.record); err != nil {
		return err
	}
	if err := r.driver(&request{command: unix.ETHTOOL_SRXCLSRLINS, spec: ours}); err != nil {
		return errors.Join(err, os.Remove(r.record))
	}
	return nil
}

// Remove removes the rule, unless somebody has changed it.
func (r *Rule) Remove() error {
	to, ok := r.recorded()
	if !ok {
		return nil
	}
	t, err := r.driver.read()
	if location, found := t.find(newSpec(to, r.queue.ID)); found {
		err = r.driver(&request{command: unix.ETHTOOL_SRXCLSRLDEL, spec: spec{location: location}})
	}
	if err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("remove the ntuple rule for %v: %w", to, err)
	}
	return os.Remove(r.record)
}

// recorded believes no other user's record.
func (r *Rule) recorded() (to netip.AddrPort, ok bool) {
	var stat unix.Stat_t
	if unix.Lstat(r.record, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return to, false
	}
	text, err := os.Readlink(r.record)
	if err == nil {
		to, err = netip.ParseAddrPort(text)
	}
	return to, err == nil
}
