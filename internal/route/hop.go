//go:build linux

package route

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A Hop is the first step towards a destination.
type Hop struct {
	Local    bool       // the destination is this host, and no NIC will see the packet
	Tunnel   bool       // the route adds headers of its own
	Index    int        // of the outgoing interface
	Addr     netip.Addr // the gateway or, on the same link, the destination
	MAC      [6]byte    // of Addr, if Resolved
	Resolved bool       // if not, a packet sent through the kernel makes it ask
	Stale    bool       // the kernel has not heard from Addr lately, and is not asking
}

const (
	// learnt holds the states of an entry that the kernel would use, and is not checking.
	learnt = netlink.NUD_REACHABLE | netlink.NUD_STALE | netlink.NUD_DELAY
	// usable holds all states in which the kernel would send to a neighbour's address.
	usable = learnt | netlink.NUD_PROBE | netlink.NUD_PERMANENT | netlink.NUD_NOARP
)

// NextHop returns where the kernel would send a packet from the local address src
// to dst. It fails if there is no route.
func (t *Table) NextHop(src, dst netip.Addr) (Hop, error) {
	found, err := t.lookup(dst, &netlink.RouteGetOptions{SrcAddr: src.AsSlice()})
	if err != nil {
		return Hop{}, fmt.Errorf("no route from %v to %v: %w", src, dst, err)
	}
	hop := Hop{Local: found.Type == unix.RTN_LOCAL, Tunnel: found.Encap != nil, Index: found.LinkIndex, Addr: dst}
	if hop.Local {
		return hop, nil
	}
	if via, ok := found.Via.(*netlink.Via); ok { // an IPv6 gateway for IPv4
		found.Gw = via.Addr
	}
	if found.Gw != nil {
		hop.Addr = addrOf(found.Gw)
	}
	entry, err := t.neighbour(hop)
	if err != nil {
		return Hop{}, err
	}
	if entry.State&usable != 0 && len(entry.HardwareAddr) == len(hop.MAC) {
		hop.MAC = [6]byte(entry.HardwareAddr)
		hop.Resolved = true
		hop.Stale = entry.State == netlink.NUD_STALE
	}
	return hop, nil
}

// Confirm has the kernel ask the neighbour now whether it is still there, as it would
// in time if it saw the traffic. It leaves alone an entry that somebody has configured,
// and needs CAP_NET_ADMIN.
func (t *Table) Confirm(hop Hop) error {
	entry, err := t.neighbour(hop)
	if err != nil || entry.State&learnt == 0 || entry.Flags&^netlink.NTF_ROUTER != 0 || entry.FlagsExt != 0 {
		return err
	}
	entry.State = netlink.NUD_PROBE
	if err := t.netlink.NeighSet(entry); err != nil {
		return fmt.Errorf("probe the neighbour %v: %w", hop.Addr, err)
	}
	return nil
}

// neighbour reads one entry, which is empty if the kernel has none.
func (t *Table) neighbour(hop Hop) (*netlink.Neigh, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETNEIGH, 0)
	request.Sockets = t.raw
	request.AddData(&netlink.Ndmsg{Family: uint8(nl.GetIPFamily(hop.Addr.AsSlice())), Index: uint32(hop.Index)})
	request.AddData(nl.NewRtAttr(netlink.NDA_DST, hop.Addr.AsSlice()))
	replies, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNEIGH)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, fmt.Errorf("look up the neighbour %v: %w", hop.Addr, err)
	}
	if len(replies) == 0 {
		return new(netlink.Neigh), nil
	}
	return netlink.NeighDeserialize(replies[0])
}
