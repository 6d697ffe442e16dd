// Package host opens what an endpoint holds on its host: a device and, on Linux, shared
// memory, a connection to the node manager, and the stats socket.
//
// The owner calls Open, makes a protocol stack on the device, and passes that to Attach.
package host

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/link"
)

// NoRank is the rank of an endpoint that is not part of a job.
const NoRank = -1

// Config describes an endpoint.
type Config struct {
	// Device says what to open. Open fills in Addr, Manager and CaptureLabel.
	Device devices.Config
	// NodeSocket is where the node manager listens, or empty for the default.
	NodeSocket     string
	NoSharedMemory bool
	Rank           int

	Key         link.Key // the only one, until a KeyChange
	Trusted     bool
	PeerTimeout time.Duration
	DialTimeout time.Duration
}

// Resources is what one endpoint holds.
type Resources struct {
	devices.Choice
	// Manager describes the node manager's device, if the endpoint is its client.
	Manager string
	// Hub and WhyNoSharedMemory are set by Attach.
	Hub               *progress.Hub
	WhyNoSharedMemory string

	config Config
	system
}

// Rank returns the endpoint's rank, or NoRank.
func (r *Resources) Rank() int { return r.config.Rank }

// Stats counts the frames that went through shared memory, and through the node manager.
type Stats struct {
	SharedSent, SharedReceived uint64
	SharedPeers                int
	NodeSent, NodeReceived     uint64
}

// Open opens a device on the first of addrs that this host has.
func Open(config Config, addrs []netip.AddrPort) (*Resources, error) {
	config.Device.CaptureLabel = "xnic"
	if config.Rank != NoRank {
		config.Device.CaptureLabel = fmt.Sprint("rank", config.Rank)
	}
	var errs []error
	for _, addr := range addrs {
		config.Device.Addr = addr
		r := &Resources{config: config}
		err := r.openDevice()
		if err == nil {
			return r, nil
		}
		if !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return nil, err
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}
