package service

import (
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic/internal/device/portdev"
	"github.com/xnic-net/xnic/internal/node/manager"
)

// DPDK describes a port of DPDK's.
type DPDK struct {
	// Addr is the port's, which no kernel interface has.
	Addr netip.Addr
	// Args are the arguments of EAL that name the port.
	Args []string
	// Gateway, if it is valid, is the router with the length of the link's prefix.
	Gateway netip.Prefix
}

// open has nothing to fall back on, since the address is not the kernel's.
func (d *DPDK) open(addr netip.AddrPort) (manager.Device, error) {
	dev, err := portdev.OpenDPDK(d.Args, portdev.Config{Addr: addr, Gateway: d.Gateway})
	if err != nil {
		return manager.Device{}, err
	}
	info := dev.Info()
	return checkMTU(manager.Device{Device: dev, Ports: dev, Description: fmt.Sprintf("dpdk on %v, %s", info.Addr, info.Interface)})
}
