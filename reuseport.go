package xnic

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/internal/reuseport"
)

var errSharedDPDK = fmt.Errorf("%w: ReusePort needs the kernel's socket, which a DPDK port lacks; use a node manager, or another device", ErrInvalid)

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
