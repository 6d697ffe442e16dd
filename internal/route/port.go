//go:build linux

package route

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// A Port is the place in a stack of interfaces where an address's frames are best
// taken and put. That is the NIC at the bottom if all of them pass through one, since
// only its driver can run a program natively. Otherwise it is the top.
type Port struct {
	Interface             // to attach to and bind on
	Owner       Interface // holds the address, and gives frames their source and their MTU
	VLAN        uint16    // the tag to insert, or 0
	GenericOnly bool      // the kernel's own code lies between it and the wire
	Card        Card      // describes Interface further
}

// IsMember reports whether the port lies below the interface that holds the address.
func (p *Port) IsMember() bool { return p.Index != p.Owner.Index }

const listTries = 8

var (
	// nicKinds have a driver of their own.
	nicKinds = []string{"device", "veth", "tuntap"}
	// upperKinds pass on a finished Ethernet frame to the interfaces below them.
	upperKinds = []string{"vlan", "bridge", "bond", "team", "macvlan"}
)

// unsupported is a reason why no privilege or retry would help.
type unsupported string

func (u unsupported) Error() string { return string(u) }
func (unsupported) Unwrap() error   { return errors.ErrUnsupported }

// Port returns the port of a local address. If AF_XDP cannot serve that, the error
// says why and matches errors.ErrUnsupported.
func (t *Table) Port(addr netip.Addr) (Port, error) {
	switch {
	case !addr.IsValid() || addr.IsUnspecified():
		return Port{}, unsupported("a wildcard address names no interface; give the address of one")
	case addr.IsLoopback():
		return Port{}, unsupported("loopback has no NIC; give the address of one or use the UDP device")
	}
	top, err := t.owner(addr)
	if err != nil {
		return Port{}, err
	}
	owner := t.describe(top)
	switch {
	case !owner.Ethernet:
		return Port{}, unsupported(owner.Name + " is not an Ethernet interface; use the UDP device")
	case slices.Contains(nicKinds, owner.Kind):
		return Port{Interface: owner, Owner: owner, Card: t.card(top)}, nil
	case !slices.Contains(upperKinds, owner.Kind):
		return Port{}, unsupported(fmt.Sprintf("%s is a %s interface, whose packets only the kernel can send; "+
			"give the address of a NIC or use the UDP device", owner.Name, owner.Kind))
	}
	links, err := t.links()
	if err != nil {
		return Port{}, fmt.Errorf("list the interfaces below %s: %w", owner.Name, err)
	}
	if nic, tag := descend(top, links); nic != nil {
		return Port{Interface: t.describe(nic), Owner: owner, VLAN: tag, Card: t.card(nic)}, nil
	}
	card := t.card(top)
	card.Stacked = true
	card.OverHardware = overHardware(top, links)
	return Port{Interface: owner, Owner: owner, GenericOnly: true, Card: card}, nil
}

// descend returns the one NIC that carries all frames of link, and the tag that they
// have there. It returns nil if there is none, or if they change in other ways.
func descend(link netlink.Link, links []netlink.Link) (nic netlink.Link, tag uint16) {
	for link != nil && !slices.Contains(nicKinds, link.Type()) {
		if vlan, ok := link.(*netlink.Vlan); ok {
			if tag != 0 || vlan.VlanId == 0 || vlan.VlanProtocol != netlink.VLAN_PROTOCOL_8021Q || len(vlan.EgressQosMap) > 0 {
				return nil, 0
			}
			tag = uint16(vlan.VlanId)
		}
		link = below(link, links)
	}
	return link, tag
}

// below returns the one interface to which link hands every frame, or nil.
func below(link netlink.Link, links []netlink.Link) netlink.Link {
	members := slices.DeleteFunc(slices.Clone(links), func(l netlink.Link) bool { return l.Attrs().MasterIndex != link.Attrs().Index })
	switch link := link.(type) {
	case *netlink.Vlan:
		if link.NetNsID < 0 { // otherwise the index is another namespace's
			return withIndex(links, link.ParentIndex)
		}
	case *netlink.Bridge:
		if filters := link.VlanFiltering != nil && *link.VlanFiltering; len(members) == 1 && !filters {
			return members[0]
		}
	case *netlink.Bond:
		if link.Mode != netlink.BOND_MODE_ACTIVE_BACKUP || len(members) == 0 {
			return nil
		}
		if active := withIndex(members, link.ActiveSlave); active != nil {
			return active
		}
		// All are down. A program on the bond would keep others off the member that comes back.
		return members[0]
	}
	return nil
}

func withIndex(links []netlink.Link, index int) netlink.Link {
	if i := slices.IndexFunc(links, func(l netlink.Link) bool { return l.Attrs().Index == index }); i >= 0 {
		return links[i]
	}
	return nil
}
