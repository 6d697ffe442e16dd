package xdpdev

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// maxFrame fits the first buffer of a driver on a jumbo network, 3 KiB on Intel's.
	// The steering program leaves a frame of several buffers to the kernel.
	maxFrame = 14 + 3000
	// maxQueues is more than one goroutine can poll to any profit.
	maxQueues = 64
)

// Config describes a device.
type Config struct {
	Addr      netip.AddrPort // an address of an Ethernet interface; port 0 picks one
	Attach    Attach
	Queues    int  // the most to take; default 1
	ForceCopy bool // do not try zero-copy mode
	BusyPoll  bool // prefer busy polling to the driver's interrupts
	Ntuple    bool // have the NIC steer Addr to our queue
}

// Open opens a device in the calling thread's network namespace, after which any
// goroutine may use it. An address that AF_XDP cannot serve gives an error that
// matches errors.ErrUnsupported, an interface with somebody else's program
// bpf.ErrOccupied, and one whose queues are all taken ErrNoQueue.
func Open(cfg Config) (*Device, error) {
	cfg.Addr = netip.AddrPortFrom(cfg.Addr.Addr().Unmap(), cfg.Addr.Port())
	d := &Device{config: cfg}
	if err := d.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("open AF_XDP on %v: %w", cfg.Addr, err), d.Close())
	}
	return d, nil
}

func (d *Device) open() (err error) {
	if err = d.openNetwork(d.config.Addr.Addr()); err != nil {
		return err
	}
	if d.kernel, err = udpdev.Open(d.config.Addr); err != nil {
		return err
	}
	d.info = d.kernel.Info()
	d.info.MaxPayload = min(d.info.MaxPayload, maxFrame-d.headerLen)
	d.info.Backlog = min(d.info.Backlog, xdp.Backlog-receiveBatch-device.MaxHolds) // a flow may take either way
	for range min(max(d.config.Queues, 1), maxQueues) {
		s, err := newSlot()
		if err != nil {
			return err
		}
		d.slots = append(d.slots, s)
		d.kernel.WatchSocket(int(s))
	}
	if err := d.settle(true); err != nil {
		return fmt.Errorf("%s: %w", d.port.Name, err)
	}
	return nil
}
