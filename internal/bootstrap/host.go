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

// A host is a network namespace, as one rank in it describes it.
type host struct {
	ID   string `json:"i"`
	Name string `json:"n"` // by which the launcher knows it
	// Addrs holds all that could reach another host, the most wanted first, or else just the one
	// that the rank's Request names.
	Addrs []netip.Prefix `json:"a,omitempty"`
	// Entries is set if the Request lists several interfaces. It says how many of Addrs belong to each.
	Entries []int `json:"e,omitempty"`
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
	err = h.findAddrs(request.Interface)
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

// findAddrs sets Addrs and Entries.
func (h *host) findAddrs(choice string) error {
	selection, err := route.ParseSelection(choice)
	if err != nil {
		return err
	}
	entries, err := selection.Addresses()
	for _, found := range entries {
		found = slices.DeleteFunc(found, func(p netip.Prefix) bool { return !p.Addr().IsGlobalUnicast() })
		h.Addrs = append(h.Addrs, found...)
		if len(entries) > 1 {
			h.Entries = append(h.Entries, len(found))
		}
	}
	return err
}

// addrsOf returns the addresses of one entry of the host's list. A host without a list offers all of them for any entry.
func (h *host) addrsOf(entry int) []netip.Prefix {
	if len(h.Entries) == 0 {
		return h.Addrs
	}
	rest := h.Addrs
	for i, count := range h.Entries {
		if count < 0 || count > len(rest) { // The launcher has garbled it.
			break
		}
		if i == entry {
			return rest[:count]
		}
		rest = rest[count:]
	}
	return nil
}

func (h *host) has(addr netip.Addr) bool {
	return slices.ContainsFunc(h.Addrs, func(p netip.Prefix) bool { return p.Addr() == addr })
}

// onSubnetOf returns the index of an address of h on whose subnet addr lies, or -1.
func (h *host) onSubnetOf(addr netip.Addr) int {
	return slices.IndexFunc(h.Addrs, func(p netip.Prefix) bool { return p.Contains(addr) })
}
