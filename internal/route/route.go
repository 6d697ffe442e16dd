// Package route reads the kernel's interface, route and neighbour tables, for
// devices that build their own Ethernet frames. It changes nothing, and needs no
// privileges.
package route

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A Table answers for the network namespace in which it was opened, whichever
// goroutine asks.
type Table struct {
	netlink *netlink.Handle
}

// Open opens the tables of the calling thread's network namespace.
func Open() (*Table, error) {
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open the kernel's routing tables: %w", err)
	}
	return &Table{h}, nil
}

// Close releases the table.
func (t *Table) Close() { t.netlink.Close() }

// An Interface is a network interface of this host.
type Interface struct {
	Name     string
	Index    int
	MTU      int
	MAC      [6]byte // zero unless Ethernet is set
	Ethernet bool    // false for loopback, InfiniBand and IP tunnels
	Kind     string  // "device" for hardware and loopback, else "veth", "bond", "vlan", "bridge"...
}

// Interface returns the interface that holds a local address.
// If none does, the error matches unix.EADDRNOTAVAIL.
func (t *Table) Interface(addr netip.Addr) (Interface, error) {
	// The way to a local address is loopback, but the matching entry names its owner.
	entry, err := t.lookup(addr, &netlink.RouteGetOptions{FIBMatch: true})
	if err != nil || entry.Type != unix.RTN_LOCAL {
		return Interface{}, fmt.Errorf("no interface of this host has the address %v (ip address lists them): %w",
			addr, unix.EADDRNOTAVAIL)
	}
	link, err := t.netlink.LinkByIndex(entry.LinkIndex)
	if err != nil {
		return Interface{}, fmt.Errorf("read the interface of %v: %w", addr, err)
	}
	attrs := link.Attrs()
	found := Interface{Name: attrs.Name, Index: attrs.Index, MTU: attrs.MTU, Kind: link.Type()}
	if found.Ethernet = attrs.EncapType == "ether"; found.Ethernet {
		copy(found.MAC[:], attrs.HardwareAddr)
	}
	return found, nil
}

// A Hop is the first step towards a destination.
type Hop struct {
	Local    bool       // the destination is this host, and no NIC will see the packet
	Index    int        // of the outgoing interface
	Addr     netip.Addr // the gateway or, on the same link, the destination
	MAC      [6]byte    // of Addr, if Resolved
	Resolved bool       // if not, a packet sent through the kernel makes it ask
}

// usable holds the states in which the kernel itself would send to a neighbour's address.
const usable = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY | netlink.NUD_PROBE |
	netlink.NUD_PERMANENT | netlink.NUD_NOARP

// NextHop returns where the kernel would send a packet from the local address src
// to dst. It fails if there is no route.
func (t *Table) NextHop(src, dst netip.Addr) (Hop, error) {
	way, err := t.lookup(dst, &netlink.RouteGetOptions{SrcAddr: src.AsSlice()})
	if err != nil {
		return Hop{}, fmt.Errorf("no route from %v to %v: %w", src, dst, err)
	}
	hop := Hop{Local: way.Type == unix.RTN_LOCAL, Index: way.LinkIndex, Addr: dst}
	if hop.Local {
		return hop, nil
	}
	if via, ok := way.Via.(*netlink.Via); ok { // an IPv6 gateway for IPv4
		way.Gw = via.Addr
	}
	if way.Gw != nil {
		hop.Addr = addrOf(way.Gw)
	}
	// An interrupted dump may lack entries, which then count as unresolved.
	neighbours, err := t.netlink.NeighList(hop.Index, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return Hop{}, fmt.Errorf("read the neighbour table: %w", err)
	}
	for _, n := range neighbours {
		if addrOf(n.IP) == hop.Addr && n.State&usable != 0 && len(n.HardwareAddr) == len(hop.MAC) {
			hop.MAC, hop.Resolved = [6]byte(n.HardwareAddr), true
		}
	}
	return hop, nil
}

// Source returns the local address that the kernel would use to reach dst.
func (t *Table) Source(dst netip.Addr) (netip.Addr, error) {
	way, err := t.lookup(dst, nil)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("no route to %v: %w", dst, err)
	}
	return addrOf(way.Src), nil
}

func (t *Table) lookup(dst netip.Addr, options *netlink.RouteGetOptions) (netlink.Route, error) {
	routes, err := t.netlink.RouteGetWithOptions(dst.AsSlice(), options)
	if err != nil {
		return netlink.Route{}, err
	}
	if len(routes) == 0 {
		return netlink.Route{}, unix.ENETUNREACH
	}
	return routes[0], nil
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
