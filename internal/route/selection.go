package route

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A Selection is the value of XNIC_IFACE: interfaces and subnets, the most wanted first.
// An empty one allows every address.
type Selection []Selector

// A Selector is the name of an interface, or else a subnet.
type Selector struct {
	Name   string
	Subnet netip.Prefix
}

// ParseSelection reads names, subnets and addresses with commas between them. An address
// stands for the subnet that holds only itself.
func ParseSelection(text string) (Selection, error) {
	var selection Selection
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		subnet, subnetErr := netip.ParsePrefix(entry)
		addr, addrErr := netip.ParseAddr(entry)
		switch {
		case entry == "":
		case subnetErr == nil:
			selection = append(selection, Selector{Subnet: subnet})
		case addrErr == nil:
			addr = addr.Unmap()
			selection = append(selection, Selector{Subnet: netip.PrefixFrom(addr, addr.BitLen())})
		case strings.Contains(entry, "/"):
			return nil, fmt.Errorf("%q is neither an interface nor a subnet: write a list such as eth1,10.1.0.0/16", entry)
		default:
			selection = append(selection, Selector{Name: entry})
		}
	}
	return selection, nil
}

// Fits reports whether an entry names the interface nic, or is a subnet that contains addr.
// Either argument may be zero.
func (s Selection) Fits(nic string, addr netip.Addr) bool {
	return slices.ContainsFunc(s, func(entry Selector) bool { return entry.fits(nic, addr) })
}

func (s Selector) fits(nic string, addr netip.Addr) bool {
	return s.Subnet.Contains(addr) || nic != "" && nic == s.Name
}
