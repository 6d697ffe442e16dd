package address

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"unicode"

	"github.com/xnic-net/xnic/internal/bootstrap"
	"github.com/xnic-net/xnic/proto/msg"
)

const dpdkAddrVariable = "XNIC_DPDK_ADDR"

// OfDPDKPort returns the address of this host's DPDK port, for a Config.Addr that names no host.
func OfDPDKPort() (netip.Addr, error) {
	own, _ := os.Hostname() // If it fails, the error below still names the host.
	short, _, _ := strings.Cut(own, ".")
	return ofHost(os.Getenv(dpdkAddrVariable), bootstrap.HostName(), own, short)
}

// ofHost reads one address, or a list of host=address. A launcher gives every host
// the same environment, so each picks the entry for the first of its names that has one.
func ofHost(text string, names ...string) (netip.Addr, error) {
	entries := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	addrs := map[string]netip.Addr{}
	for _, entry := range entries {
		if addr, err := netip.ParseAddr(entry); err == nil && len(entries) == 1 {
			return addr.Unmap(), nil
		}
		host, value, _ := strings.Cut(strings.ToLower(entry), "=")
		addr, err := netip.ParseAddr(value)
		if err != nil || host == "" || addrs[host].IsValid() {
			return netip.Addr{}, fmt.Errorf("%.0w%s has %q, and must be one address or name each host once, as in a=10.0.0.1,b=10.0.0.2",
				msg.ErrInvalid, dpdkAddrVariable, entry)
		}
		addrs[host] = addr.Unmap()
	}
	for _, name := range names {
		if addr, found := addrs[strings.ToLower(name)]; found {
			return addr, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("%.0wthe DPDK port of host %s has no address: give one in Config.Addr, or in %s as %s=10.0.0.1",
		msg.ErrInvalid, names[0], dpdkAddrVariable, names[0])
}
