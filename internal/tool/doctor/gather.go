package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
)

// Gather collects the facts of the calling thread's network namespace, and needs no
// privileges. The choice is the name of an interface, or a subnet in which it has an
// address; if it is empty, all but loopback are described. A PCI address names a DPDK
// port, which then takes the place of the interfaces, as it does under XNIC_DEVICE=dpdk.
func Gather(choice string) (facts Facts, err error) {
	if facts.Host, err = gatherHost(); err != nil {
		return facts, err
	}
	facts.Host.Manager = gatherManager()
	if facts.Host.DPDK = gatherDPDK(choice); facts.Host.DPDK.chosen() {
		return facts, nil
	}
	links, err := netlink.LinkList()
	if err != nil {
		return facts, fmt.Errorf("list the interfaces: %w", err)
	}
	subnet, _ := netip.ParsePrefix(choice) // for a name it is invalid
	for _, link := range links {
		attrs := link.Attrs()
		addrs, err := addressesOf(link, subnet)
		if err != nil {
			return facts, fmt.Errorf("list the addresses of %s: %w", attrs.Name, err)
		}
		if choice == attrs.Name || choice == "" && attrs.Flags&net.FlagLoopback == 0 || subnet.IsValid() && len(addrs) > 0 {
			i, err := gatherInterface(link, addrs)
			if err != nil {
				return facts, fmt.Errorf("examine %s: %w", attrs.Name, err)
			}
			facts.Interfaces = append(facts.Interfaces, i)
		}
	}
	return facts, nil
}

// addressesOf lists those that could reach another host, IPv4 first, as a job picks them.
func addressesOf(link netlink.Link, within netip.Prefix) ([]netip.Prefix, error) {
	addrs, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	found := []netip.Prefix{}
	for _, addr := range addrs {
		prefix, _ := netip.ParsePrefix(addr.IPNet.String())
		if ip := prefix.Addr(); ip.IsGlobalUnicast() && (!within.IsValid() || within.Contains(ip)) {
			found = append(found, prefix)
		}
	}
	slices.SortStableFunc(found, func(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return found, err
}

func gatherInterface(link netlink.Link, addrs []netip.Prefix) (i Interface, err error) {
	attrs := link.Attrs()
	i = Interface{
		Name: attrs.Name, Kind: link.Type(), MTU: attrs.MTU, Addrs: addrs, TriesNative: true,
		Up: attrs.Flags&net.FlagUp != 0, Carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0,
	}
	if attrs.MasterIndex != 0 {
		master, err := netlink.LinkByIndex(attrs.MasterIndex)
		if err != nil {
			return i, err
		}
		i.Master = master.Attrs().Name
	}
	if len(addrs) > 0 {
		plan, refusal := xdpdev.Plan(xdpdev.Config{Addr: netip.AddrPortFrom(addrs[0].Addr(), 0)})
		if refusal != nil {
			i.Refusal = refusal.Error()
		} else if link, err = netlink.LinkByIndex(plan.Port.Index); err != nil {
			return i, err
		}
		i.TriesNative = refusal == nil && plan.Modes[0] == bpf.Native
	}
	i.NIC, err = gatherNIC(link.Attrs(), i.ipv6())
	return i, err
}

func (i Interface) ipv6() bool { return len(i.Addrs) > 0 && i.Addrs[0].Addr().Is6() }
