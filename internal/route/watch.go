//go:build linux

package route

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// maxNotices bounds the work of one Poll on a host whose tables never rest.
const maxNotices = 256

// A Watch hears of changes to the tables. It has no goroutine, and does not allocate.
type Watch struct {
	socket     *nl.NetlinkSocket
	notice     [256]byte // its start says enough
	neighbours []netip.Addr
}

// Changes says what has to be looked up again.
type Changes struct {
	Links      bool // interfaces or their addresses
	Routes     bool // any hop
	Neighbours []netip.Addr
}

// NewWatch watches the calling thread's network namespace.
func NewWatch() (*Watch, error) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_NEIGH, unix.RTNLGRP_NEXTHOP,
		unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE,
		unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_RULE)
	if err != nil {
		return nil, fmt.Errorf("watch the kernel's routing tables: %w", err)
	}
	return &Watch{socket: socket, neighbours: make([]netip.Addr, 0, maxNotices)}, nil
}

// Close ends the watch.
func (w *Watch) Close() { w.socket.Close() }

// Pending reports whether Poll has anything to read. It takes none of the kernel's locks, and
// may be called while another goroutine is in Poll.
func (w *Watch) Pending() bool {
	fds := [1]unix.PollFd{{Fd: int32(w.socket.GetFd()), Events: unix.POLLIN}}
	n, _ := unix.Poll(fds[:], 0) // after a signal, the next call tells
	return n > 0
}

// Poll returns what has changed since the last call, and never blocks. The result is
// on loan until the next.
func (w *Watch) Poll() Changes {
	changes := Changes{Neighbours: w.neighbours}
	for range maxNotices {
		n, err := unix.Read(w.socket.GetFd(), w.notice[:])
		if errors.Is(err, unix.EAGAIN) {
			break
		} else if err != nil { // the socket has overflowed, and anything may have been lost
			changes.Links = true
			changes.Routes = true
			continue
		}
		changes.add(w.notice[:n])
	}
	return changes
}

func (c *Changes) add(notice []byte) {
	if len(notice) < unix.SizeofNlMsghdr {
		return
	}
	switch binary.NativeEndian.Uint16(notice[4:]) {
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH:
		if addr, ok := neighbourIn(notice); ok {
			c.Neighbours = append(c.Neighbours, addr)
		}
	case unix.RTM_NEWLINK, unix.RTM_DELLINK, unix.RTM_NEWADDR, unix.RTM_DELADDR:
		c.Links = true
		c.Routes = true // IPv4 routes go with their link unannounced
	default:
		c.Routes = true
	}
}

// neighbourIn reads the address, which the kernel puts first. A bridge's entries have none.
func neighbourIn(notice []byte) (netip.Addr, bool) {
	const start = unix.SizeofNlMsghdr + unix.SizeofNdMsg
	if len(notice) < start+unix.SizeofRtAttr {
		return netip.Addr{}, false
	}
	attr := notice[start:]
	size, kind := int(binary.NativeEndian.Uint16(attr)), binary.NativeEndian.Uint16(attr[2:])
	if kind != unix.NDA_DST || size < unix.SizeofRtAttr || size > len(attr) {
		return netip.Addr{}, false
	}
	return netip.AddrFromSlice(attr[unix.SizeofRtAttr:size])
}
