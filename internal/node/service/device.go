package service

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/device/devices"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/route"
)

// DPDK describes a DPDK port.
type DPDK struct {
	// Addr is the port's address, which no kernel interface has.
	Addr netip.Addr
	// Args are the arguments of EAL that name the port.
	Args []string
	// Gateway, if it is valid, is the router with the length of the link's prefix.
	Gateway netip.Prefix
}

// findAddress returns the address that a job would pick for the same choice: IPv4 first.
func findAddress(choice string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(choice); err == nil && !addr.IsUnspecified() {
		return addr.Unmap(), nil
	}
	found, err := route.Addresses(choice)
	if err != nil {
		return netip.Addr{}, err
	}
	addr := route.FirstUsable(found)
	if !addr.IsValid() {
		return addr, fmt.Errorf("no interface is up, has an address and fits %q; ip -brief address lists them", choice)
	}
	return addr, nil
}

// openDevice opens the DPDK port if there is one, or else AF_XDP if it can, or else UDP.
func (c *Config) openDevice(addr netip.Addr, dscp packet.DSCP, tuning devices.Tuning) (manager.Device, error) {
	config := devices.Config{
		Kind:         devices.Auto,
		Addr:         netip.AddrPortFrom(addr, c.Port),
		DSCP:         dscp,
		Tuning:       tuning,
		Queues:       devices.AllQueues,
		DPDKArgs:     c.DPDK.Args,
		Gateway:      c.DPDK.Gateway,
		CaptureDir:   c.CaptureDir,
		CaptureLabel: "node",
	}
	if c.DPDK.Addr.IsValid() {
		config.Kind = devices.DPDK
	}
	choice, err := devices.Open(config)
	if errors.Is(err, unix.EADDRINUSE) {
		err = fmt.Errorf("%w; stop what has that port, or name another", err)
	}
	if err != nil {
		return manager.Device{}, err
	}
	if choice.CaptureFile != "" {
		c.Logger.Info("capturing", "file", choice.CaptureFile)
	}
	return manager.Device{
		Device:      choice.Device,
		XDP:         choice.Kind == devices.XDP,
		DSCP:        dscp,
		Description: choice.String(),
		Ports:       choice.Ports,
	}, nil
}
