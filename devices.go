package xnic

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/portdev"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev/ntuple"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/wire"
)

var attachModes = map[Attach]xdpdev.Attach{
	AttachAuto: xdpdev.Auto, AttachNative: xdpdev.Native, AttachGeneric: xdpdev.Generic,
}

// An outlet is an open device, and for DeviceNode the manager behind it.
type outlet struct {
	device  device.Device
	info    Info
	manager *node.Attachment
}

func (o *outlet) close() error {
	if o.manager != nil {
		o.manager.Close()
	}
	return o.device.Close()
}

// openDeviceAmong opens a device on the first of a name's addresses that this host has.
func openDeviceAmong(config *Config, addrs []netip.AddrPort) (*outlet, error) {
	var errs []error
	for _, addr := range addrs {
		o, err := openDevice(config, addr, config.LocalRanks)
		if !errors.Is(err, unix.EADDRNOTAVAIL) {
			return o, err
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// openDevice opens the device that config names or, for auto, the fastest that works.
// Its Info says which that is, and why not a faster one. ranks is the number of
// endpoints of one job that share the host.
func openDevice(config *Config, addr netip.AddrPort, ranks int) (*outlet, error) {
	const asked = "it was asked for"
	switch config.Device {
	case DeviceXDP:
		return openXDP(config, addr)
	case DeviceNode:
		return openNode(config, addr, asked)
	case DeviceUDP:
		return openUDP(addr, asked)
	case DeviceDPDK:
		return openDPDK(config, addr, asked)
	}
	if ranks > 1 && outnumberQueues(ranks, addr.Addr()) {
		if o, err := openNode(config, addr, "the job has more ranks on this host than the NIC has queues"); err == nil {
			return o, nil
		}
	}
	o, why := openXDP(config, addr)
	if why == nil || errors.Is(why, ntuple.ErrRefused) {
		return o, why
	}
	if errors.Is(why, errors.ErrUnsupported) {
		return openUDP(addr, why.Error())
	}
	reason := why.Error()
	if errors.Is(why, os.ErrPermission) { // whose remedy a manager's client has no use for
		reason = "this process lacks the privileges for a queue of its own"
	}
	o, err := openNode(config, addr, reason)
	switch {
	case err == nil:
		if o.manager.Manager.Bare {
			o.info.Reason = "the address is the node manager's"
		}
		return o, nil
	case errors.Is(err, os.ErrNotExist):
		return openUDP(addr, why.Error()+"; no node manager runs")
	}
	o, last := openUDP(addr, why.Error()+"; "+err.Error())
	if last != nil { // the address may be the manager's alone
		return nil, fmt.Errorf("%w; %w", last, err)
	}
	return o, nil
}

func openXDP(config *Config, addr netip.AddrPort) (*outlet, error) {
	dev, err := xdpdev.Open(xdpdev.Config{
		Addr: addr, Attach: attachModes[config.Attach], Queues: config.Queues,
		ForceCopy: config.ForceCopy, BusyPoll: config.BusyPoll, Ntuple: config.Ntuple,
	})
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w; in all, AF_XDP takes CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON, CAP_NET_RAW and CAP_IPC_LOCK", err)
	}
	if err != nil {
		return nil, err
	}
	return describe(dev, DeviceXDP, dev.Info().WhyCopyMode)
}

func openUDP(addr netip.AddrPort, reason string) (*outlet, error) {
	dev, err := udpdev.Open(addr)
	if err != nil {
		return nil, err
	}
	return describe(dev, DeviceUDP, reason)
}

func openDPDK(config *Config, addr netip.AddrPort, reason string) (*outlet, error) {
	gateway, err := netip.ParsePrefix(config.Gateway)
	if err != nil && config.Gateway != "" {
		return nil, fmt.Errorf("%.0wGateway (or %s) is %q and must be a router's address and the length of the link's prefix, as in 10.0.0.254/24",
			ErrInvalid, gatewayVariable, config.Gateway)
	}
	if addr.Addr().IsUnspecified() {
		ip, err := dpdkAddress()
		if err != nil {
			return nil, err
		}
		addr = netip.AddrPortFrom(ip, addr.Port())
	}
	dev, err := portdev.OpenDPDK(config.DPDKArgs, portdev.Config{Addr: addr, Gateway: gateway})
	if err != nil {
		return nil, err
	}
	return describe(dev, DeviceDPDK, reason)
}

func describe(dev device.Device, kind Device, reason string) (*outlet, error) {
	d := dev.Info()
	if d.MaxPayload < wire.MinPayload {
		_ = dev.Close() // the MTU is the error worth reporting
		return nil, fmt.Errorf("%s carries UDP payloads of only %d bytes, and %d are needed: raise its MTU", d.Interface, d.MaxPayload, wire.MinPayload)
	}
	return &outlet{device: dev, info: Info{
		Addr: d.Addr.String(), Interface: d.Interface, Device: kind, Reason: reason,
		Attach: Attach(d.Attach), ZeroCopy: d.ZeroCopy, Queue: d.Queue,
	}}, nil
}
