package lab

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"

	"github.com/vishvananda/netlink"
)

// Faults are injected on the bridge, because AF_XDP skips its own host's qdisc and netfilter.
var errNoBridge = errors.New("lab: faults happen on the bridge: set Config.Bridge")

const (
	lossScale = 1_000_000
	lossRules = `table bridge loss {
	chain loss {
		type filter hook forward priority 0
		ether type ip numgen random mod %[1]d >= %[2]d drop
		ether type ip6 meta l4proto != ipv6-icmp numgen random mod %[1]d >= %[2]d drop
	}
}
`
	dropRules = `table bridge unwanted {
	chain unwanted {
		type filter hook forward priority 0
		%s drop
	}
}
`
	vlanTag        = 4
	ethernetHeader = 14
)

// SetLoss makes the bridge drop a fraction of the IP packets in each direction, at
// random. Neighbour discovery is spared, since each of its losses would cost a second.
// What a kernel socket sends with segmentation offload crosses veth whole, and is lost whole.
func (l *Lab) SetLoss(fraction float64) error {
	if !(fraction >= 0 && fraction <= 1) {
		return fmt.Errorf("lab: a loss of %v is not between 0 and 1", fraction)
	}
	rules := "add table bridge loss\ndelete table bridge loss\n"
	if kept := int(math.Round((1 - fraction) * lossScale)); kept < lossScale {
		rules += fmt.Sprintf(lossRules, lossScale, kept)
	}
	return l.filter(rules)
}

// BlockPort makes the bridge silently drop what is sent to a UDP port of a host.
func (l *Lab) BlockPort(to *Host, port uint16) error {
	return l.filter(fmt.Sprintf(dropRules, fmt.Sprintf("oifname %q udp dport %d", to.far.name, port)))
}

// RequireDSCP makes the bridge drop UDP over IPv4 that has another DSCP.
func (l *Lab) RequireDSCP(dscp int) error {
	return l.filter(fmt.Sprintf(dropRules, fmt.Sprintf("meta l4proto udp ip dscp != %d", dscp)))
}

// DropXDPFrames makes the bridge drop the IPv4 packets that a host sends without its kernel,
// as a faulty driver would. It tells the kernel's by an unusual TTL.
func (l *Lab) DropXDPFrames(h *Host) error {
	const ttl = "33"
	return errors.Join(
		h.ns.sysctl("ipv4/ip_default_ttl="+ttl),
		l.filter(fmt.Sprintf(dropRules, fmt.Sprintf("iifname %q ip ttl != %s", h.far.name, ttl))))
}

// DropNothing undoes BlockPort, RequireDSCP and DropXDPFrames.
func (l *Lab) DropNothing() error { return l.filter("flush table bridge unwanted\n") }

// LimitMTU makes the bridge silently drop IP packets of more than mtu bytes
// to and from a host. The host's own interface keeps its MTU.
func (l *Lab) LimitMTU(h *Host, mtu int) error {
	if l.bridge == nil {
		return errNoBridge
	}
	// Where the kernel has br_netfilter, that would fragment packets as a router does.
	err := l.bridge.sysctl("bridge/bridge-nf-call-iptables=0", "bridge/bridge-nf-call-ip6tables=0")
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	// An offloaded send would cross whole, whatever the size of its packets.
	for _, sender := range l.Hosts {
		link, err := sender.Netlink().LinkByName(sender.Interface)
		if err == nil {
			err = sender.Netlink().LinkSetGSOMaxSegs(link, 1)
		}
		if err != nil {
			return fmt.Errorf("lab: have %v segment what it sends: %w", sender.Addr, err)
		}
	}
	// A port lets a frame exceed its MTU by the size of a tag.
	if err := l.bridge.netlink.LinkSetMTU(h.far.link(), mtu-vlanTag); err != nil {
		return fmt.Errorf("lab: limit the MTU of %v to %d: %w", h.Addr, mtu, err)
	}
	return nil
}

func (l *Lab) filter(rules string) error {
	if l.bridge == nil {
		return errNoBridge
	}
	return l.bridge.do(func() error {
		nft := exec.Command("nft", "-f", "-")
		nft.Stdin = strings.NewReader(rules)
		if out, err := nft.CombinedOutput(); err != nil {
			return fmt.Errorf("lab: filter with nft, from the nftables package: %w: %s", err, out)
		}
		return nil
	})
}

// Throttle puts a bottleneck on the way to a host: a queue of queueBytes that drains
// at bitsPerSecond and drops what does not fit. An offloaded send reaches it as one
// burst of packets.
func (l *Lab) Throttle(to *Host, bitsPerSecond uint64, queueBytes uint32) error {
	if l.bridge == nil {
		return errNoBridge
	}
	rate := bitsPerSecond / 8
	if rate == 0 {
		return fmt.Errorf("lab: %d bit/s carries nothing: use SetLoss(1)", bitsPerSecond)
	}
	link, err := l.bridge.netlink.LinkByName(to.far.name)
	if err != nil {
		return fmt.Errorf("lab: find the port of %v: %w", to.Addr, err)
	}
	// The bucket holds a millisecond, so that a late timer does not lower the rate.
	burst := max(uint32(rate/1000), 2*uint32(l.mtu+ethernetHeader))
	err = l.bridge.netlink.QdiscReplace(&netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Parent: netlink.HANDLE_ROOT},
		Rate:       rate,
		Limit:      queueBytes,
		Buffer:     netlink.Xmittime(rate, burst),
	})
	if err != nil {
		return fmt.Errorf("lab: throttle %v: %w", to.Addr, err)
	}
	return nil
}
