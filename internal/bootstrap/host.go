package bootstrap

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/route"
)

// maxAddrs bounds a hello on a host with many containers or aliases.
const maxAddrs = 32

// A host is a network namespace, as one rank in it describes it.
type host struct {
	ID   string `json:"i"`
	Name string `json:"n"` // by which the launcher knows it
	// Addrs holds those that could reach another host, IPv4 first, or else just the one
	// that the rank's Request names.
	Addrs []netip.Prefix `json:"a,omitempty"`
	// Restricted is set if the Request names an address or an interface.
	Restricted bool `json:"d,omitempty"`
	// Pinned is set if it names an address, which holds even if all ranks share the host.
	Pinned bool `json:"p,omitempty"`
}

// HostName returns the name by which the launcher knows this host, or else its own.
func HostName() string {
	own, _ := os.Hostname() // a name is only a hint
	return cmp.Or(os.Getenv("XNIC_HOST"), os.Getenv("PMI_HOSTNAME"), own)
}

func describeHost(request Request) (h host, err error) {
	h.Name = HostName()
	h.ID, err = hostID()
	if err != nil {
		return h, fmt.Errorf("identify this host: %w", err)
	}
	h.Pinned = request.Addr.IsValid()
	h.Restricted = h.Pinned || request.Interface != ""
	if h.Pinned {
		h.Addrs = []netip.Prefix{netip.PrefixFrom(request.Addr, request.Addr.BitLen())}
		return h, nil
	}
	h.Addrs, err = addressesOf(request.Interface)
	return h, err
}

// hostID names the network namespace. Other systems than Linux have only one on each host.
func hostID() (string, error) {
	if runtime.GOOS != "linux" {
		return os.Hostname()
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	namespace, err := os.Readlink("/proc/thread-self/ns/net")
	return strings.TrimSpace(string(boot)) + namespace, err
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
