package ntuple

import (
	"errors"
	"maps"
	"net/netip"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A card is a scripted driver. Like Intel's, it overwrites what an insertion finds.
type card struct {
	rules   map[uint32]spec
	size    uint32
	locates bool
}

func (c *card) answer(r *request) error {
	switch r.command {
	case unix.ETHTOOL_GRXCLSRLCNT:
		r.count = uint32(len(c.rules))
		if c.locates {
			r.data = driverLocates
		}
	case unix.ETHTOOL_GRXCLSRLALL:
		r.data = uint64(c.size)
		r.count = 0
		for location := range c.rules {
			r.locations[r.count] = location
			r.count++
		}
	case unix.ETHTOOL_GRXCLSRULE:
		r.spec = c.rules[r.spec.location]
		r.spec.flowType |= flowExtended
	case unix.ETHTOOL_SRXCLSRLINS:
		if c.locates && r.spec.location == anyLocation {
			r.spec.location = uint32(len(c.rules))
		} else if c.locates || r.spec.location >= c.size {
			return unix.EINVAL
		}
		c.rules[r.spec.location] = r.spec
	case unix.ETHTOOL_SRXCLSRLDEL:
		delete(c.rules, r.spec.location)
	}
	return nil
}

func (c *card) plant(location uint32, to netip.AddrPort) {
	s := newSpec(to, queue.ID)
	s.location = location
	c.rules[location] = s
}

var (
	queue  = Queue{ID: 1, Of: 4}
	ours   = netip.MustParseAddrPort("192.0.2.1:7400")
	ours6  = netip.MustParseAddrPort("[2001:db8::1]:7400")
	theirs = netip.MustParseAddrPort("192.0.2.1:53")
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLayoutIsTheKernels(t *testing.T) {
	var r request
	got := [...]uintptr{unsafe.Offsetof(r.spec), unsafe.Offsetof(r.spec.mask), unsafe.Offsetof(r.spec.queue), unsafe.Offsetof(r.count), unsafe.Offsetof(r.locations)}
	if want := [...]uintptr{16, 76, 152, 184, 188}; got != want {
		t.Errorf("the offsets are %v, want %v", got, want)
	}
	want := spec{flowType: 2, queue: 1, value: fields{4: 192, 0, 2, 1, 10: 0x1c, 0xe8}, mask: fields{4: 255, 255, 255, 255, 10: 255, 255}}
	if got := newSpec(ours, 1); got != want {
		t.Errorf("the rule is %v, want %v", got, want)
	}
}

func TestRulesComeAndGoBesideOthers(t *testing.T) {
	for _, locates := range []bool{false, true} {
		c, folder := &card{map[uint32]spec{}, 16, locates}, t.TempDir()
		c.plant(14, theirs) // for our queue, and in our first place
		before := maps.Clone(c.rules)
		// The first is never removed, as after kill -9.
		for _, to := range []netip.AddrPort{ours, ours6} {
			check(t, ruleFor(queue, c.answer, folder).install(to))
			table, err := driver(c.answer).read()
			if _, found := table.find(newSpec(to, queue.ID)); err != nil || !found || len(c.rules) != 2 {
				t.Fatalf("after steering %v the rules are %v (%v)", to, c.rules, err)
			}
		}
		check(t, ruleFor(queue, c.answer, folder).Remove())
		if records, _ := os.ReadDir(folder); !maps.Equal(c.rules, before) || len(records) != 0 {
			t.Errorf("left behind: %v and %v", c.rules, records)
		}
	}
}

func TestOthersRulesStay(t *testing.T) {
	c := &card{rules: map[uint32]spec{}, size: 16}
	r := ruleFor(queue, c.answer, t.TempDir())
	check(t, r.install(ours))
	c.plant(14, theirs)
	check(t, r.Remove())
	if len(c.rules) != 1 {
		t.Errorf("a rule that had replaced ours became %v", c.rules)
	}
	check(t, r.install(theirs))
	check(t, r.Remove())
	if len(c.rules) != 1 {
		t.Errorf("a rule that was just like ours became %v", c.rules)
	}
}

func TestRefusalsNameTheRemedy(t *testing.T) {
	full := &card{rules: map[uint32]spec{}, size: 4}
	full.plant(2, theirs)
	off := func(r *request) error {
		if r.command == unix.ETHTOOL_SRXCLSRLINS {
			return unix.EOPNOTSUPP
		}
		return (&card{size: 4}).answer(r)
	}
	for cause, d := range map[error]driver{errFull: full.answer, errors.ErrUnsupported: off} {
		folder := t.TempDir()
		err := ruleFor(queue, d, folder).install(ours)
		if records, _ := os.ReadDir(folder); !errors.Is(err, cause) || !strings.Contains(err.Error(), "ntuple on") || len(records) != 0 {
			t.Errorf("got %v and the records %v, want %v", err, records, cause)
		}
	}
}
