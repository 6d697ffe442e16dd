//go:build linux

package route

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/nicdriver"
)

// A Card holds what the choice of a mode for AF_XDP needs to know of an interface.
type Card struct {
	nicdriver.Facts
	ReceiveRing int // in frames, or 0 if the driver does not tell
}

func (t *Table) card(link netlink.Link) Card {
	attrs := link.Attrs()
	var system unix.Utsname
	_ = unix.Uname(&system) // a kernel that does not tell counts as old
	c := Card{Facts: nicdriver.Facts{
		Name: attrs.Name, Kind: link.Type(), MTU: attrs.MTU,
		Kernel: nicdriver.ParseRelease(unix.ByteSliceToString(system.Release[:])),
		InBond: attrs.Slave != nil && attrs.Slave.SlaveType() == "bond",
	}}
	if xdp := attrs.Xdp; xdp != nil && xdp.Attached {
		c.Attached = nicdriver.Native
		if xdp.AttachMode == nl.XDP_ATTACHED_SKB {
			c.Attached = nicdriver.Generic
		}
	}
	if c.Kind != "device" {
		return c
	}
	// Drivers need not answer these, and then the facts stay zero.
	c.Driver, _ = t.ethtool.DriverName(attrs.Name)
	offloads, _ := t.ethtool.Features(attrs.Name)
	c.HardwareGRO = offloads["rx-gro-hw"]
	ring, _ := t.ethtool.GetRing(attrs.Name)
	c.ReceiveRing = int(ring.RxPending)
	return c
}

// AwaitsCarrier reports whether an interface has been set up, but cannot send yet.
func (t *Table) AwaitsCarrier(index int) bool {
	const ready = unix.IFF_LOWER_UP | unix.IFF_RUNNING
	link, err := t.netlink.LinkByIndex(index)
	if err != nil {
		return false
	}
	flags := link.Attrs().RawFlags
	return flags&unix.IFF_UP != 0 && flags&ready != ready
}

// NICs returns the named interface if it has a driver of its own, and else those below it
// that have. A bond's active member comes last.
func (t *Table) NICs(name string) (nics []Interface, _ error) {
	top, err := t.netlink.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("find the interface %s (ip link lists them): %w", name, err)
	}
	links, err := t.links()
	if err != nil {
		return nil, fmt.Errorf("list the interfaces below %s: %w", name, err)
	}
	active, _ := descend(top, links)
	var last []Interface
	for _, link := range bottoms(top, links) {
		nic := t.describe(link)
		switch {
		case !nic.Ethernet || !slices.Contains(nicKinds, nic.Kind):
		case active != nil && nic.Index == active.Attrs().Index:
			last = append(last, nic)
		default:
			nics = append(nics, nic)
		}
	}
	return append(nics, last...), nil
}

func (t *Table) links() ([]netlink.Link, error) {
	links, err := t.netlink.LinkList()
	for try := 1; try < listTries && errors.Is(err, netlink.ErrDumpInterrupted); try++ { // an interface came or went meanwhile
		links, err = t.netlink.LinkList()
	}
	return links, err
}

// bottoms returns the interfaces at or below link that have none below them in this namespace.
func bottoms(link netlink.Link, links []netlink.Link) (found []netlink.Link) {
	attrs := link.Attrs()
	if !slices.Contains(upperKinds, link.Type()) {
		return []netlink.Link{link}
	}
	for _, other := range links {
		isParent := attrs.NetNsID < 0 && other.Attrs().Index == attrs.ParentIndex
		if isParent || other.Attrs().MasterIndex == attrs.Index {
			found = append(found, bottoms(other, links)...)
		}
	}
	if found == nil {
		return []netlink.Link{link}
	}
	return found
}

// overHardware counts a parent in another namespace as hardware, since it cannot be seen.
func overHardware(link netlink.Link, links []netlink.Link) bool {
	return slices.ContainsFunc(bottoms(link, links), func(l netlink.Link) bool {
		return l.Type() == "device" || l.Type() != "veth" && l.Attrs().NetNsID >= 0
	})
}
