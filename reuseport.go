package xnic

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/internal/reuseport"
)

var errSharedDPDK = fmt.Errorf("%w: ReusePort needs the kernel's socket, which a DPDK port lacks; use a node manager, or another device", ErrInvalid)

const (
	coresVariable = "XNIC_CORES"
	maxCores      = 1024
)

// OpenCores opens one endpoint for each of so many cores, all on one address with ReusePort.
//
// If cores is zero, XNIC_CORES gives it: a number, or "all" for GOMAXPROCS. If that is not set either,
// OpenCores opens one endpoint as Open does.
func OpenCores(config Config, cores int) ([]*Endpoint, error) {
	cores, err := completeCores(cores)
	if err != nil {
		return nil, err
	}
	config.ReusePort = config.ReusePort || cores > 0
	var endpoints []*Endpoint
	for range max(cores, 1) {
		e, err := Open(config)
		if err != nil {
			for _, opened := range endpoints {
				err = errors.Join(err, opened.Close())
			}
			return nil, err
		}
		endpoints = append(endpoints, e)
		config.Addr = e.Addr() // with the port that was picked
	}
	return endpoints, nil
}

func completeCores(cores int) (int, error) {
	text := os.Getenv(coresVariable)
	switch {
	case cores != 0:
		text = strconv.Itoa(cores)
	case text == "":
		return 0, nil
	case text == "all":
		return min(runtime.GOMAXPROCS(0), maxCores), nil
	}
	cores, err := strconv.Atoi(text)
	if err != nil || cores < 1 || cores > maxCores {
		return 0, fmt.Errorf("%w: the number of cores (or %s) is %q and must be from 1 to %d, or all", ErrInvalid, coresVariable, text, maxCores)
	}
	return cores, nil
}

// openShared opens an endpoint on a port of its own, which takes a part in the first of addrs that this host has.
func openShared(config *Config, addrs []netip.AddrPort) (e *Endpoint, err error) {
	if config.Device == DeviceDPDK {
		return nil, errSharedDPDK
	}
	var member *reuseport.Member
	for _, addr := range addrs {
		member, err = reuseport.Join(addr, packet.DSCP(config.DSCP))
		if !errors.Is(err, syscall.EADDRNOTAVAIL) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("xnic: ReusePort: %w", err)
	}
	resources, err := openHost(config, []netip.AddrPort{netip.AddrPortFrom(member.Addr.Addr(), 0)}, host.NoRank)
	if err != nil {
		member.Close()
		return nil, fmt.Errorf("xnic: %w", err)
	}
	e, err = newEndpoint(config, resources)
	if err != nil {
		member.Close()
		return nil, err
	}
	e.share(member)
	return e, nil
}

func (e *Endpoint) share(member *reuseport.Member) {
	e.driver.Lock()
	defer e.driver.Unlock()
	e.member = member
	e.info.OwnAddr = e.info.Addr
	e.info.Addr = member.Addr.String()
	e.stack.Share(member.Addr)
	go member.Refer(e.stack.Addr().Port(), e.sendReferral)
}

func (e *Endpoint) sendReferral(to netip.AddrPort, referral []byte) {
	e.driver.Lock()
	defer e.driver.Unlock()
	if !e.driver.Stopped() {
		e.host.Device.SendTo(to, netip.Addr{}, referral)
	}
}

// StopAccepting has new peers go to the other endpoints on the address, and refuses them if there is
// none. Present peers stay, and the endpoint may still connect to others. It cannot be undone.
func (e *Endpoint) StopAccepting() {
	e.member.Close()
	e.driver.Lock()
	defer e.driver.Unlock()
	e.stack.StopAccepting()
}
