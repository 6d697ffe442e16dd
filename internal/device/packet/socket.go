package packet

import (
	"fmt"
	"math/bits"
	"net/netip"
	"syscall"
)

const (
	// WildcardMTU is assumed for a socket on a wildcard address, which has no one interface.
	WildcardMTU = 1500
	// jumboPayload is the UDP payload of a 9000-byte IPv4 packet.
	jumboPayload = 8972
)

// SocketPayload returns the largest payload that a device on a UDP socket offers.
func SocketPayload(addr netip.Addr, mtu int) int { return min(mtu-Overhead(addr), jumboPayload) }

// SocketBacklog returns how many full datagrams surely fit in a socket's receive buffer.
// Linux charges each for its whole allocation, which is a power of two and on many NICs
// at least a page, and for its sk_buff. It also hands back the memory of datagrams
// already read only when that comes to a quarter of the buffer.
func SocketBacklog(bufferBytes, payload int) int {
	const page, overhead = 4096, 512
	charge := max(1<<bits.Len(uint(payload+overhead)), page) + overhead
	return max(bufferBytes/4*3/charge, 1)
}

// CheckSocketAddr refuses an address that a device on a UDP socket cannot have.
func CheckSocketAddr(addr netip.Addr) error {
	if !addr.IsValid() || addr.Zone() != "" || addr.Is6() && addr.IsLinkLocalUnicast() {
		return fmt.Errorf("give an IPv4 address, or an IPv6 one that is not link-local: %w", syscall.EINVAL)
	}
	return nil
}
