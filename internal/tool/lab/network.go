package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Netlink returns the means to change the host's links and routes, until the lab closes.
func (h *Host) Netlink() *netlink.Handle { return h.ns.netlink }

// AddInterface gives a host a further interface on the bridge, with no address.
func (l *Lab) AddInterface(h *Host, name string) error {
	if l.bridge == nil {
		return errNoBridge
	}
	nic := Host{Interface: name, ns: h.ns, far: port{l.bridge, fmt.Sprintf("%x-%s", []byte(h.MAC[4:]), name)}}
	if err := nic.plug(Config{MTU: l.mtu, Queues: 1}, nil); err != nil {
		return fmt.Errorf("lab: %w", err)
	}
	if err := l.bridge.netlink.LinkSetMaster(nic.far.link(), port{l.bridge, bridgeName}.link()); err != nil {
		return fmt.Errorf("lab: add %s to the bridge: %w", nic.far.name, err)
	}
	return errors.Join(nic.far.set(true), nic.SetLink(true))
}

// AddAddr gives an interface of the host an address, and returns once that can be used.
func (h *Host) AddAddr(name string, addr netip.Prefix) error {
	ip := addr.Addr()
	entry := &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(addr.Bits(), ip.BitLen())}}
	if ip.Is6() {
		entry.Flags = unix.IFA_F_NODAD
		conf := "ipv6/conf/" + name
		if err := h.ns.tune(setting{conf + "/accept_dad", "0"}, setting{conf + "/router_solicitations", "0"}, setting{conf + "/disable_ipv6", "0"}); err != nil {
			return err
		}
	}
	if err := h.ns.netlink.AddrAdd(port{h.ns, name}.link(), entry); err != nil {
		return fmt.Errorf("assign %v: %w", addr, err)
	}
	// The kernel takes up an IPv6 address in the background.
	for deadline := time.Now().Add(linkTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if routes, err := h.ns.netlink.RouteGet(ip.AsSlice()); err == nil && routes[0].Type == unix.RTN_LOCAL {
			return nil
		}
	}
	return fmt.Errorf("%v is not in use after %v", addr, linkTimeout)
}

// Forward makes the host a router. It sends no IPv4 redirects.
func (h *Host) Forward() error {
	return h.ns.tune(setting{"ipv4/ip_forward", "1"}, setting{"ipv6/conf/all/forwarding", "1"},
		setting{"ipv4/conf/all/send_redirects", "0"}, setting{"ipv4/conf/" + h.Interface + "/send_redirects", "0"})
}

// A setting is a file under /proc/sys/net, of which each host has its own.
type setting struct{ path, value string }

func (ns *namespace) tune(settings ...setting) error {
	return ns.do(func() (err error) {
		for _, s := range settings {
			err = errors.Join(err, os.WriteFile("/proc/sys/net/"+s.path, []byte(s.value), 0))
		}
		return err
	})
}
