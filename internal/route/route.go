//go:build linux

package route

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A Table answers for the network namespace in which it was opened, whichever
// goroutine asks.
type Table struct {
	netlink *netlink.Handle
	raw     map[int]*nl.SocketHandle // for the request that the handle has no method for
	ethtool *ethtool.Ethtool
}

// Open opens the tables of the calling thread's network namespace.
func Open() (*Table, error) {
	t := new(Table)
	if err := t.open(); err != nil {
		t.Close()
		return nil, fmt.Errorf("open the kernel's routing tables: %w", err)
	}
	return t, nil
}

func (t *Table) open() (err error) {
	t.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	raw, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	t.raw = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: raw}}
	t.ethtool, err = ethtool.NewEthtool()
	return err
}

// Close releases the table.
func (t *Table) Close() {
	if t.netlink != nil {
		t.netlink.Close()
	}
	for _, socket := range t.raw {
		socket.Close()
	}
	if t.ethtool != nil {
		t.ethtool.Close()
		t.ethtool = nil
	}
}

// An Interface is a network interface of this host.
type Interface struct {
	Name     string
	Index    int
	MTU      int
	MAC      [6]byte // zero unless Ethernet is set
	Ethernet bool    // false for loopback, InfiniBand and IP tunnels
	Kind     string  // "device" for hardware and loopback, else "veth", "bond", "vlan", "bridge"...
	Queues   int     // that receive
}

// Interface returns the interface that holds a local address.
// If none does, the error matches unix.EADDRNOTAVAIL.
func (t *Table) Interface(addr netip.Addr) (Interface, error) {
	link, err := t.owner(addr)
	if err != nil {
		return Interface{}, err
	}
	return t.describe(link), nil
}

// InterfaceOf is Table.Interface in the calling thread's network namespace.
func InterfaceOf(addr netip.Addr) (Interface, error) {
	t, err := Open()
	if err != nil {
		return Interface{}, err
	}
	defer t.Close()
	return t.Interface(addr)
}

func (t *Table) owner(addr netip.Addr) (netlink.Link, error) {
	// The route to a local address is loopback, but the matching entry names its owner.
	entry, err := t.lookup(addr, &netlink.RouteGetOptions{FIBMatch: true})
	if err != nil || entry.Type != unix.RTN_LOCAL {
		return nil, fmt.Errorf("no interface of this host has the address %v (ip address lists them): %w",
			addr, unix.EADDRNOTAVAIL)
	}
	link, err := t.netlink.LinkByIndex(entry.LinkIndex)
	if err != nil {
		return nil, fmt.Errorf("read the interface of %v: %w", addr, err)
	}
	return link, nil
}

func (t *Table) describe(link netlink.Link) Interface {
	attrs := link.Attrs()
	found := Interface{Name: attrs.Name, Index: attrs.Index, MTU: attrs.MTU, Kind: link.Type(), Queues: max(attrs.NumRxQueues, 1)}
	found.Ethernet = attrs.EncapType == "ether"
	if found.Ethernet {
		copy(found.MAC[:], attrs.HardwareAddr)
	}
	// The link tells how many queues there could be, and a driver that can use fewer how many there are.
	if channels, err := t.ethtool.GetChannels(attrs.Name); err == nil {
		found.Queues = max(int(channels.RxCount+channels.CombinedCount), 1)
	}
	return found
}

// NameOf returns the name of an interface, and whether it has been set up. If there is no
// interface with that index, the error matches unix.ENODEV.
func (t *Table) NameOf(index int) (name string, up bool, err error) {
	link, err := t.netlink.LinkByIndex(index)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		err = unix.ENODEV
	}
	if err != nil {
		return "", false, fmt.Errorf("read interface %d: %w", index, err)
	}
	return link.Attrs().Name, link.Attrs().Flags&net.FlagUp != 0, nil
}

// MostQueues returns the largest number of receive queues that any interface has.
func (t *Table) MostQueues() int {
	most := 1
	links, _ := t.links() // what cannot be listed is not counted
	for _, link := range links {
		if link.Attrs().NumRxQueues > most {
			most = max(most, t.describe(link).Queues)
		}
	}
	return most
}

// LocalAddrs returns the addresses of all interfaces.
func (t *Table) LocalAddrs() (local []netip.Addr, err error) {
	addrs, err := t.netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, addr := range addrs {
		local = append(local, addrOf(addr.IP))
	}
	return local, err
}

// Source returns the local address that the kernel would use to reach dst.
func (t *Table) Source(dst netip.Addr) (netip.Addr, error) {
	found, err := t.lookup(dst, nil)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("no route to %v: %w", dst, err)
	}
	return addrOf(found.Src), nil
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
