//go:build linux

package route

import (
	"testing"

	"github.com/vishvananda/netlink"
)

func TestDescend(t *testing.T) {
	at := func(index, master, parent int) netlink.LinkAttrs {
		return netlink.LinkAttrs{Index: index, MasterIndex: master, ParentIndex: parent, NetNsID: -1}
	}
	nic := func(index, master int) netlink.Link { return &netlink.Device{LinkAttrs: at(index, master, 0)} }
	vlan := func(attrs netlink.LinkAttrs) netlink.Link {
		return &netlink.Vlan{LinkAttrs: attrs, VlanId: 7, VlanProtocol: netlink.VLAN_PROTOCOL_8021Q}
	}
	bond := func(attrs netlink.LinkAttrs, mode netlink.BondMode, active int) netlink.Link {
		return &netlink.Bond{LinkAttrs: attrs, Mode: mode, ActiveSlave: active}
	}
	const failover = netlink.BOND_MODE_ACTIVE_BACKUP
	bridge := &netlink.Bridge{LinkAttrs: at(1, 0, 0)}
	for name, c := range map[string]struct {
		links []netlink.Link // the top first
		nic   int
		tag   uint16
	}{
		"VLAN":                   {[]netlink.Link{vlan(at(1, 0, 2)), nic(2, 0)}, 2, 7},
		"VLAN of a foreign NIC":  {[]netlink.Link{vlan(netlink.LinkAttrs{Index: 1, ParentIndex: 2}), nic(2, 0)}, 0, 0},
		"two tags":               {[]netlink.Link{vlan(at(1, 0, 2)), vlan(at(2, 0, 3)), nic(3, 0)}, 0, 0},
		"bond":                   {[]netlink.Link{bond(at(1, 0, 0), failover, 3), nic(2, 1), nic(3, 1)}, 3, 0},
		"bond with no carrier":   {[]netlink.Link{bond(at(1, 0, 0), failover, -1), nic(2, 1), nic(3, 1)}, 2, 0},
		"LACP":                   {[]netlink.Link{bond(at(1, 0, 0), netlink.BOND_MODE_802_3AD, -1), nic(2, 1)}, 0, 0},
		"bridge on VLAN on bond": {[]netlink.Link{bridge, vlan(at(2, 1, 3)), bond(at(3, 0, 0), failover, 4), nic(4, 3)}, 4, 7},
		"bridge of two ports":    {[]netlink.Link{bridge, nic(2, 1), nic(3, 1)}, 0, 0},
		"filtering bridge":       {[]netlink.Link{&netlink.Bridge{LinkAttrs: at(1, 0, 0), VlanFiltering: new(true)}, nic(2, 1)}, 0, 0},
	} {
		got, tag := descend(c.links[0], c.links)
		if got != withIndex(c.links, c.nic) || got != nil && tag != c.tag {
			t.Errorf("%s: got %+v with tag %d, want interface %d with %d", name, got, tag, c.nic, c.tag)
		}
	}
}
