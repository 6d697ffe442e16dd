package xnic

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/socket"
)

// Info says how an endpoint reaches the network.
type Info struct {
	Addr string `json:"addr"`
	// OwnAddr is set with ReusePort. It is the address that the endpoint's packets really use.
	OwnAddr    string     `json:"own_addr,omitempty"`
	Interface  string     `json:"interface,omitempty"`
	Device     Device     `json:"device"` // never DeviceAuto
	Protection Protection `json:"protection"`
	// Reason says why nothing faster is in use: why not AF_XDP, or why not zero-copy.
	Reason string `json:"reason,omitempty"`
	// WhyNoSharedMemory is empty if shared memory is in use. It reaches this user's endpoints on this host.
	WhyNoSharedMemory string `json:"why_no_shared_memory,omitempty"`

	// Capture is the pcap file that Config.CaptureDir has asked for.
	Capture string `json:"capture,omitempty"`

	// Manager describes the node manager's own device, for DeviceNode.
	Manager string `json:"manager,omitempty"`

	// For DeviceXDP only.
	Attach   Attach `json:"attach,omitempty"`
	ZeroCopy bool   `json:"zero_copy"` // as the kernel confirms it
	Queue    int    `json:"queue"`     // the one that it sends on
	// WhyNoBusyPoll is empty unless busy polling is wanted, by Config.BusyPoll or for the driver, and not in effect.
	WhyNoBusyPoll string `json:"why_no_busy_poll,omitempty"`

	// A message of up to ShortLimit bytes fits in one packet, if the peer's MTU is no
	// smaller than ours. One of up to EagerLimit is sent without waiting for its receive.
	ShortLimit int `json:"short_limit"`
	EagerLimit int `json:"eager_limit"`
}

func newInfo(config *Config, resources *host.Resources, stack *proto.Stack) Info {
	dev := resources.Device.Info()
	info := Info{
		Addr:              dev.Addr.String(),
		Interface:         dev.Interface,
		Device:            Device(resources.Kind),
		Protection:        config.Protection,
		Reason:            resources.Reason,
		WhyNoSharedMemory: resources.WhyNoSharedMemory,
		Capture:           resources.CaptureFile,
		Manager:           resources.Manager,
		ShortLimit:        stack.ShortLimit(),
		EagerLimit:        config.limits().Eager,
	}
	if resources.Kind == devices.XDP {
		info.setXDP(&dev)
	}
	return info
}

// setXDP fills in what changes while a device has AF_XDP, or may take it.
func (i *Info) setXDP(dev *device.Info) {
	i.Device = DeviceXDP
	i.Attach = Attach(dev.Attach)
	i.ZeroCopy = dev.ZeroCopy
	i.Queue = dev.Queue
	i.Reason = dev.WhyCopyMode
	i.WhyNoBusyPoll = dev.WhyNoBusyPoll
	if !dev.Addr.Addr().IsUnspecified() {
		return
	}
	i.Interface = dev.Interface
	if dev.Interface == "" {
		i.Device = DeviceUDP
		i.Reason = whyNoInterface(dev.Interfaces)
	}
}

// whyNoInterface explains why an endpoint on a wildcard address has AF_XDP nowhere.
func whyNoInterface(interfaces []device.Interface) string {
	var reasons []string
	for _, i := range interfaces {
		reasons = append(reasons, i.Name+": "+i.Reason)
	}
	return cmp.Or(strings.Join(reasons, "; "), "a wildcard address takes AF_XDP on an interface once a peer uses that")
}

// String returns the description in one line.
func (i Info) String() string {
	if i.OwnAddr != "" {
		i.Addr += " (shared, by " + i.OwnAddr + ")"
	}
	switch {
	case i.Device == DeviceNode:
		return fmt.Sprintf("node on %s, %s (%s), whose manager has %s", i.Addr, i.Protection, i.Reason, i.Manager)
	case i.Device != DeviceXDP:
		return fmt.Sprintf("%s on %s, %s (%s)", i.Device, i.Addr, i.Protection, i.Reason)
	case i.ZeroCopy:
		return fmt.Sprintf("xdp on %s, %s, %s queue %d, zero-copy", i.Addr, i.Protection, i.Interface, i.Queue)
	}
	return fmt.Sprintf("xdp on %s, %s, %s queue %d, %s attach, copy mode (%s)",
		i.Addr, i.Protection, i.Interface, i.Queue, i.Attach, i.Reason)
}

// Info describes the endpoint as it is now. On AF_XDP it may change queues. On a wildcard address
// its device is DeviceXDP while any interface has AF_XDP, and Info then describes the first of those.
func (e *Endpoint) Info() Info {
	info := e.info
	if e.host.Kind == devices.XDP {
		e.driver.Lock()
		defer e.driver.Unlock()
		dev := e.host.Device.Info()
		info.setXDP(&dev)
	}
	return info
}

// Interfaces says, for an endpoint on a wildcard address, which of the interfaces that its peers use have
// AF_XDP, and why the others do not. It is empty if the endpoint could have AF_XDP nowhere; Info then says why.
func (e *Endpoint) Interfaces() []device.Interface {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.host.Device.Info().Interfaces
}

// Addr returns the endpoint's address, with the port that was picked if it was 0.
func (e *Endpoint) Addr() string { return e.info.Addr }

// Stats holds the counters of each layer, since Open.
type Stats struct {
	Messages    msg.Stats    `json:"messages"`
	Collectives coll.Stats   `json:"collectives"`
	Sockets     socket.Stats `json:"sockets"`
	Calls       call.Stats   `json:"calls"`
	Link        link.Stats   `json:"link"`
	Device      device.Stats `json:"device"`
	Shared      SharedStats  `json:"shared"`
	Node        NodeStats    `json:"node"`
}

// SharedStats counts the frames that went through shared memory, to and from endpoints on this host.
type SharedStats struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	// Peers is the number of peers that are connected through shared memory now.
	Peers int `json:"peers"`
}

// NodeStats counts the frames that went to and from the node manager. xnic stat shows the manager's own counters.
type NodeStats struct {
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
}

// Stats returns the counters. It makes system calls, and still works after Close.
func (e *Endpoint) Stats() Stats {
	e.driver.Lock()
	defer e.driver.Unlock()
	if !e.driver.Stopped() {
		e.deviceStats = e.host.Device.Stats()
	}
	local := e.host.Stats()
	return Stats{
		Messages:    e.messages.Stats(),
		Collectives: e.stack.Collectives.Stats,
		Sockets:     e.stack.Sockets.Stats(),
		Calls:       e.stack.Calls.Stats(),
		Link:        e.stack.Link.Stats,
		Device:      e.deviceStats,
		Shared:      SharedStats{Sent: local.SharedSent, Received: local.SharedReceived, Peers: local.SharedPeers},
		Node:        NodeStats{Sent: local.NodeSent, Received: local.NodeReceived},
	}
}
