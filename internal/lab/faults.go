package lab

import (
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strings"

	"github.com/vishvananda/netlink"
)

// Faults live on the bridge, because AF_XDP skips its own host's qdisc and netfilter.
var errNoBridge = errors.New("lab: loss and throttling happen on the bridge: set Config.Bridge")

const (
	lossScale = 1_000_000
	lossRules = `flush ruleset
table bridge lab {
	chain loss {
		type filter hook forward priority 0
		ether type ip numgen random mod %d >= %d drop
	}
}
`
	ethernetHeader = 14
)

// SetLoss makes the bridge drop a fraction of the IP packets in each direction, at
// random. ARP is spared, since each of its losses would cost a second. What a kernel
// socket sends with segmentation offload crosses veth whole, and is lost whole.
func (l *Lab) SetLoss(fraction float64) error {
	if l.bridge == nil {
		return errNoBridge
	}
	if !(fraction >= 0 && fraction <= 1) {
		return fmt.Errorf("lab: a loss of %v is not between 0 and 1", fraction)
	}
	rules := "flush ruleset\n"
	if kept := int(math.Round((1 - fraction) * lossScale)); kept < lossScale {
		rules = fmt.Sprintf(lossRules, lossScale, kept)
	}
	return l.bridge.do(func() error {
		nft := exec.Command("nft", "-f", "-")
		nft.Stdin = strings.NewReader(rules)
		if out, err := nft.CombinedOutput(); err != nil {
			return fmt.Errorf("lab: set loss with nft, from the nftables package: %w: %s", err, out)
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
