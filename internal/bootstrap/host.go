package bootstrap

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/route"
)

// maxAddrs bounds a card on a host with many containers or aliases.
const maxAddrs = 32

// A host is a network namespace, as one rank in it describes it.
type host struct {
	ID   string `json:"i"`
	Name string `json:"n"` // by which the launcher knows it
	// Addrs holds those that could reach another host, IPv4 first, or else just the one
	// that the rank's Wish dictates.
	Addrs    []netip.Prefix `json:"a,omitempty"`
	Dictated bool           `json:"d,omitempty"`
	// Pinned is set if Wish.Addr dictates it, which holds even if all ranks share the host.
	Pinned bool `json:"p,omitempty"`
}

// HostName returns the name by which the launcher knows this host, or else its own.
func HostName() string {
	own, _ := os.Hostname() // a name is only a hint
	return cmp.Or(os.Getenv("XNIC_HOST"), os.Getenv("PMI_HOSTNAME"), own)
}

func describeHost(wish Wish) (h host, err error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return h, fmt.Errorf("identify this host: %w", err)
	}
	namespace, err := os.Readlink("/proc/thread-self/ns/net")
	if err != nil {
		return h, fmt.Errorf("identify this host: %w", err)
	}
	h.ID, h.Name = strings.TrimSpace(string(boot))+namespace, HostName()
	if wish.Addr.IsValid() {
		h.Addrs, h.Dictated, h.Pinned = []netip.Prefix{netip.PrefixFrom(wish.Addr, wish.Addr.BitLen())}, true, true
		return h, nil
	}
	h.Dictated = wish.Interface != ""
	h.Addrs, err = addressesOf(wish.Interface)
	return h, err
}

// addressesOf lists those of route.Addresses that could reach another host.
func addressesOf(choice string) ([]netip.Prefix, error) {
	found, err := route.Addresses(choice)
	found = slices.DeleteFunc(found, func(p netip.Prefix) bool { return !p.Addr().IsGlobalUnicast() })
	return found[:min(len(found), maxAddrs)], err
}

func (h *host) has(addr netip.Addr) bool {
	return slices.ContainsFunc(h.Addrs, func(p netip.Prefix) bool { return p.Addr() == addr })
}

// onSubnetOf returns the index of an address of h on whose subnet addr lies, or -1.
func (h *host) onSubnetOf(addr netip.Addr) int {
	return slices.IndexFunc(h.Addrs, func(p netip.Prefix) bool { return p.Contains(addr) })
}
