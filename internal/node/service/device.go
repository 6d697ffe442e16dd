package service

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/device/xdpdev/ntuple"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/proto/wire"
)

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

// readTuning reads the variables that tune an endpoint's AF_XDP, which tune a manager's alike.
func readTuning(getenv func(string) string) (tuning xdpdev.Config, err error) {
	if getenv == nil {
		getenv = os.Getenv
	}
	read := func(name string, choices ...string) string {
		value := cmp.Or(getenv(name), choices[0])
		if !slices.Contains(choices, value) {
			err = errors.Join(err, fmt.Errorf("%s is %q and must be one of %q", name, value, choices))
		}
		return value
	}
	tuning.Attach = xdpdev.Attach(read("XNIC_ATTACH", string(xdpdev.Auto), string(xdpdev.Native), string(xdpdev.Generic)))
	tuning.ForceCopy = read("XNIC_COPY", "0", "1") == "1"
	tuning.BusyPoll = read("XNIC_BUSY_POLL", "0", "1") == "1"
	tuning.Ntuple = read("XNIC_NTUPLE", "0", "1") == "1"
	return tuning, err
}

// openDevice opens AF_XDP or else UDP, in which case the description says why.
func openDevice(addr netip.AddrPort, tuning xdpdev.Config) (manager.Device, error) {
	tuning.Addr = addr
	dev, why := openXDP(tuning)
	if errors.Is(why, ntuple.ErrRefused) {
		return dev, why
	} else if why != nil {
		udp, err := udpdev.Open(addr)
		if errors.Is(err, unix.EADDRINUSE) {
			return dev, fmt.Errorf("%w; stop what has that port, or name another", err)
		} else if err != nil {
			return dev, err
		}
		dev = manager.Device{Device: udp, Description: fmt.Sprintf("udp on %v (%v)", udp.Info().Addr, why)}
	}
	return checkMTU(dev)
}

func checkMTU(dev manager.Device) (manager.Device, error) {
	if d := dev.Info(); d.MaxPayload < wire.MinPayload {
		_ = dev.Close() // the MTU is the error worth reporting
		return manager.Device{}, fmt.Errorf("%s carries UDP payloads of only %d bytes, and %d are needed: raise its MTU", d.Interface, d.MaxPayload, wire.MinPayload)
	}
	return dev, nil
}

// openXDP lets the device take every queue on which its packets arrive.
func openXDP(config xdpdev.Config) (manager.Device, error) {
	plan, _ := xdpdev.Plan(config) // Open gives the same refusal
	config.Queues = plan.Port.Queues
	dev, err := xdpdev.Open(config)
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w; for AF_XDP, xnic itself takes CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON, CAP_NET_RAW and CAP_IPC_LOCK", err)
	}
	if err != nil {
		return manager.Device{}, err
	}
	return manager.Device{Device: dev, XDP: true, Description: describeXDP(dev.Info())}, nil
}

func describeXDP(d device.Info) string {
	mode := "zero-copy"
	if !d.ZeroCopy {
		mode = d.Attach + " attach, copy mode"
	}
	return fmt.Sprintf("xdp on %v, %s, %s", d.Addr, d.Interface, mode)
}
