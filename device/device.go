// Package device is the contract between the protocol and whatever moves its
// datagrams: AF_XDP rings, a kernel UDP socket, or a simulated network.
//
// A device carries UDP payloads in frames that it owns, and may lose, repeat or
// reorder them. One goroutine at a time uses it, except as Sleep and Wake say.
// In the steady state no method allocates.
package device

import (
	"fmt"
	"net/netip"
	"time"
)

// A Device sends and receives batches of datagrams on one address and port.
type Device interface {
	Sender
	Receiver
	Sleeper

	// Err returns nil until the device has failed for good, and then the cause.
	Err() error

	// Info describes the device. Only Interface and the fields for AF_XDP change, during Receive.
	// It may allocate.
	Info() Info

	// Stats returns the counters. It may make system calls and allocate.
	Stats() Stats

	// Close releases everything. Its address can be opened again at once.
	Close() error
}

// A Receiver is the half of a device that lends out what has arrived.
type Receiver interface {
	// Receive returns some of what has arrived, and never blocks. The caller may
	// overwrite the payloads, which are on loan until the next Receive or Close.
	// now is any monotonic clock, by which the device spaces its housekeeping.
	Receive(now time.Duration) []Datagram

	// Keep extends the loan of a datagram from the last Receive until the hold is
	// released, beyond Close too. It returns nil while MaxHolds frames are held.
	Keep(*Datagram) Hold

	// Spin returns as soon as Receive may have something, and within microseconds
	// anyway. It notices an arrival sooner than a loop around Receive does.
	Spin()
}

// A Sleeper parks a goroutine until there is work.
type Sleeper interface {
	// Sleep returns when Receive may have something, Wake is called or timeout passes.
	// It may return early. One goroutine at a time may sleep, while another calls any
	// method of the device but Close.
	Sleep(timeout time.Duration)

	// StayAwake says that no Sleep is under way or near. A Sleep may leave the device armed for the
	// next, which slows every arrival until this call.
	StayAwake()
	// Watch makes every Sleep end also while a descriptor is readable. It is for one that
	// seldom is, and must come before the first Sleep.
	Watch(fd int) error

	// WakeAfter is Wake within a time, at less cost. It too may be called during a Sleep.
	WakeAfter(time.Duration)
	// Wake ends the present Sleep, or else the next. Any goroutine may call it
	// at any time before Close.
	Wake()
}

// MaxHolds is how many frames Keep holds at a time. A device's Backlog allows for them.
const MaxHolds = 512

// A Hold keeps a received frame out of the device's use.
type Hold interface {
	// Release undoes one Keep. It counts as a use of the device.
	Release()
}

// A Datagram is a UDP payload that arrived, or an ICMP error about one of ours.
type Datagram struct {
	// Payload holds, for an ICMP error, as much of our datagram as the network quoted.
	Payload []byte
	// Peer is the source or, for an ICMP error, the destination that was not reached.
	Peer netip.AddrPort
	// Local is the address that it was sent to. It is valid only if the device has a wildcard address.
	Local netip.Addr
	ICMP  ICMPError
	// ECN is the codepoint with which it arrived. It is NotECT for an ICMP error, and on a
	// system that does not tell.
	ECN ECN
	// RSSMiss says that it came through the kernel, and that from another source port
	// it might have hit a queue that the device reads directly.
	RSSMiss bool
}

// SameBuffer reports whether two slices lie in one buffer, to whose end both may grow.
func SameBuffer(a, b []byte) bool {
	return cap(a) > 0 && cap(b) > 0 && &a[:cap(a)][cap(a)-1] == &b[:cap(b)][cap(b)-1]
}

// An ECN is the two bits of explicit congestion notification in an IP header (RFC 3168, 5).
type ECN uint8

// The codepoints.
const (
	NotECT ECN = 0 // the sender would not react to a mark, so a congested router drops the datagram
	ECT1   ECN = 1 // a router may mark it; no device sends this one
	ECT0   ECN = 2 // a router may mark it
	CE     ECN = 3 // a router has marked it as having met congestion
)

// An ICMPError says why the network returned a datagram.
type ICMPError uint8

// The errors that a device reports. It drops other ICMP messages.
const (
	NoICMP      ICMPError = iota // an ordinary datagram from a peer
	PortClosed                   // the host is up, and nothing listens on the port
	Unreachable                  // a router has no route to the host, or the host does not answer ARP

	// With the rest, the datagram never left this host.
	NoRoute  // this host has no route to the peer
	NoSource // our own address is on no interface any more
	Filtered // this host's firewall has stopped it
)

// Info describes an open device.
type Info struct {
	Addr       netip.AddrPort // with the port that was picked, if none was asked for
	Interface  string         // on a wildcard address, the first that has AF_XDP, if any
	MaxPayload int            // the largest UDP payload that needs no IP fragments
	Backlog    int            // how many full datagrams can wait for Receive without loss

	// For AF_XDP only. On a wildcard address they describe Interface, and Attach is empty if there is none.
	Queue       int    // the one that it sends on
	Queues      int    // of the interface; on a wildcard address, the most that any had at Open
	Attach      string // "native" or "generic"
	ZeroCopy    bool   // as the kernel confirms it
	WhyCopyMode string // empty in zero-copy mode
	// WhyNoBusyPoll is empty unless busy polling was asked for and is not in effect.
	WhyNoBusyPoll string
	// Interfaces lists, on a wildcard address, those by which the device reaches other hosts.
	Interfaces []Interface
}

// An Interface says how a device on a wildcard address uses a network interface, for some of its local addresses.
type Interface struct {
	Name  string       `json:"name"`
	Addrs []netip.Addr `json:"addrs"` // those that peers use
	XDP   bool         `json:"xdp"`   // if not, the kernel's socket carries their datagrams
	// Reason says why not AF_XDP, or else why not zero-copy mode.
	Reason string `json:"reason,omitempty"`

	// For AF_XDP only.
	Attach   string `json:"attach,omitempty"`
	ZeroCopy bool   `json:"zero_copy"`
	Queue    int    `json:"queue"`
}

// String returns the description in one line.
func (i Interface) String() string {
	where := i.Name
	if len(i.Addrs) > 0 {
		where = fmt.Sprint(i.Name, " ", i.Addrs)
	}
	switch {
	case !i.XDP:
		return fmt.Sprintf("%s has udp: %s", where, i.Reason)
	case i.ZeroCopy:
		return fmt.Sprintf("%s has xdp, queue %d, zero-copy", where, i.Queue)
	}
	return fmt.Sprintf("%s has xdp, queue %d, %s attach, copy mode: %s", where, i.Queue, i.Attach, i.Reason)
}

// Stats counts datagrams by what carried them. GSO batches count as the kernel's.
type Stats struct {
	XDPSent        uint64 `json:"xdp_sent"`
	XDPReceived    uint64 `json:"xdp_received"`
	KernelSent     uint64 `json:"kernel_sent"`
	KernelReceived uint64 `json:"kernel_received"`
	DPDKSent       uint64 `json:"dpdk_sent"`
	DPDKReceived   uint64 `json:"dpdk_received"`
	// Redirected and Missed are the steering program's counts of datagrams for this
	// address and port: put on our ring, and left to the kernel on another queue.
	Redirected uint64 `json:"redirected"`
	Missed     uint64 `json:"missed"`
	// SendDropped and ReceiveDropped count datagrams that this host is known to have lost.
	SendDropped    uint64 `json:"send_dropped"`
	ReceiveDropped uint64 `json:"receive_dropped"`
}
