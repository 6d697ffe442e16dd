// Package devices chooses and opens the device of an endpoint or a node manager.
package devices

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/capture"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Kind names a device, as XNIC_DEVICE does.
type Kind string

// The kinds. The empty string means Auto.
const (
	Auto Kind = "auto" // the fastest of XDP, Node and UDP that works
	XDP  Kind = "xdp"
	Node Kind = "node"
	UDP  Kind = "udp"
	DPDK Kind = "dpdk"
)

// AllQueues is a value of Config.Queues that lets AF_XDP take every queue on which its packets arrive.
const AllQueues = -1

const askedFor = "it was asked for"

// ErrCapture says that the device could be opened, but not its capture.
var ErrCapture = errors.New("start the capture")

// Config says what to open.
type Config struct {
	Kind Kind
	Addr netip.AddrPort
	DSCP packet.DSCP

	// For AF_XDP.
	Tuning Tuning
	Queues int // the most to take; default 1
	// OnInterface, which may be nil, is told what a wildcard address gets on an interface. It must not block.
	OnInterface func(device.Interface)

	// Manager opens the device of a node manager's client, and says whether the address is the
	// manager's alone. Its error matches os.ErrNotExist if no manager runs. Open does not call it
	// again once it has succeeded, but may still fail. If it is nil, Auto passes over Node.
	Manager func() (dev device.Device, ownsAddr bool, err error)
	// LocalRanks is how many ranks of one job share the host. If they outnumber the NIC's
	// queues, Auto tries the manager first.
	LocalRanks int

	// For DPDK: EAL's arguments, and the router with the length of the link's prefix.
	DPDKArgs []string
	Gateway  netip.Prefix

	// CaptureDir, unless it is empty, gets a pcap file whose name starts with CaptureLabel.
	CaptureDir, CaptureLabel string
}

// A Choice is an open device, with the reason why it was chosen.
type Choice struct {
	Device device.Device
	Kind   Kind // never Auto; on a wildcard address, XDP means that the device may take AF_XDP
	// Reason says why it is not a faster one. It is empty for AF_XDP in zero-copy mode.
	Reason      string
	CaptureFile string
	// Ports is nil unless Kind is DPDK.
	Ports device.Ports
}

// Open opens a device in the calling thread's network namespace. If the host does not have
// the address, the error matches syscall.EADDRNOTAVAIL.
func Open(config Config) (Choice, error) {
	c, err := config.choose()
	if err != nil {
		return Choice{}, err
	}
	if info := c.Device.Info(); info.MaxPayload < wire.MinPayload {
		_ = c.Device.Close() // the MTU is the error worth reporting
		return Choice{}, fmt.Errorf("%s carries UDP payloads of only %d bytes, and %d are needed: raise its MTU",
			info.Interface, info.MaxPayload, wire.MinPayload)
	}
	if config.CaptureDir == "" {
		return c, nil
	}
	recorder, err := capture.Wrap(c.Device, config.DSCP, config.CaptureDir, config.CaptureLabel)
	if err != nil {
		return Choice{}, errors.Join(fmt.Errorf("%w: %w", ErrCapture, err), c.Device.Close())
	}
	c.Device = recorder
	c.CaptureFile = recorder.File()
	return c, nil
}

// String describes the device in one line, as a node manager does to its clients.
func (c Choice) String() string {
	info := c.Device.Info()
	switch {
	case c.Kind == DPDK:
		return fmt.Sprintf("dpdk on %v, %s", info.Addr, info.Interface)
	case c.Kind != XDP:
		return fmt.Sprintf("%s on %v (%s)", c.Kind, info.Addr, c.Reason)
	case info.ZeroCopy:
		return fmt.Sprintf("xdp on %v, %s, zero-copy", info.Addr, info.Interface)
	}
	return fmt.Sprintf("xdp on %v, %s, %s attach, copy mode", info.Addr, info.Interface, info.Attach)
}
