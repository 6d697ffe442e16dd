package udpdev

import (
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/route"
)

const (
	wildcardMTU = 1500
	maxPayload  = 8972 // of a 9000-byte IPv4 packet
	headersIPv4 = 20 + 8
	headersIPv6 = 40 + 8

	// bufferBytes is a limit, not an allocation: only waiting datagrams take memory.
	bufferBytes = 16 << 20
)

type option struct{ level, name, value int }

// PMTUDISC_PROBE forbids fragments and ignores the cached path MTU, as AF_XDP does.
var (
	optionsIPv4 = []option{
		{unix.IPPROTO_IP, unix.IP_RECVERR, 1},
		{unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE},
		{unix.SOL_SOCKET, unix.SO_RCVBUF, bufferBytes},
		{unix.SOL_SOCKET, unix.SO_SNDBUF, bufferBytes},
	}
	optionsIPv6 = append([]option{
		{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0},
		{unix.IPPROTO_IPV6, unix.IPV6_RECVERR, 1},
		{unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_PROBE},
		{unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG, 1},
	}, optionsIPv4...)
)

func openSocket(addr netip.AddrPort) (fd int, info device.Info, err error) {
	if info, err = describe(addr.Addr()); err != nil {
		return -1, info, err
	}
	family, options := unix.AF_INET, optionsIPv4
	if addr.Addr().Is6() {
		family, options = unix.AF_INET6, optionsIPv6
	}
	if fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return -1, info, explain(err)
	}
	room, err := configure(fd, options)
	if err == nil {
		info.Addr, err = bind(fd, addr)
	}
	if err != nil {
		unix.Close(fd)
		return -1, info, explain(err)
	}
	info.Backlog = backlog(room, info.MaxPayload)
	return fd, info, nil
}

// describe finds the interface and the largest payload for a local address.
func describe(addr netip.Addr) (device.Info, error) {
	if !addr.IsValid() || addr.Zone() != "" || addr.Is6() && addr.IsLinkLocalUnicast() {
		return device.Info{}, fmt.Errorf("give an IPv4 address, or an IPv6 one that is not link-local: %w", unix.EINVAL)
	}
	nic := route.Interface{MTU: wildcardMTU}
	if !addr.IsUnspecified() {
		table, err := route.Open()
		if err != nil {
			return device.Info{}, explain(err)
		}
		defer table.Close()
		if nic, err = table.Interface(addr); err != nil {
			return device.Info{}, err
		}
	}
	headers := headersIPv4
	if addr.Is6() {
		headers = headersIPv6
	}
	return device.Info{Interface: nic.Name, MaxPayload: min(nic.MTU-headers, maxPayload)}, nil
}

// configure sets the options, and returns the size of the receive buffer.
func configure(fd int, options []option) (int, error) {
	for _, o := range options {
		if err := unix.SetsockoptInt(fd, o.level, o.name, o.value); err != nil {
			return 0, os.NewSyscallError("setsockopt", err)
		}
	}
	// Without CAP_NET_ADMIN these fail, which leaves net.core.rmem_max and wmem_max.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferBytes)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferBytes)
	return unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
}

// backlog returns how many full datagrams surely fit in a receive buffer.
// The kernel charges each for its whole allocation, which is a power of two and on
// many NICs at least a page, and for its sk_buff. It also hands back the memory of
// datagrams already read only when that comes to a quarter of the buffer.
func backlog(room, payload int) int {
	const page, overhead = 4096, 512
	charge := max(1<<bits.Len(uint(payload+overhead)), page) + overhead
	return max(room/4*3/charge, 1)
}

// explain adds the remedy to the errors that have one.
func explain(err error) error {
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return fmt.Errorf("%w: stop its owner (ss -ulpn names it), or use another port, or 0 for any", err)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w: use a port above 1023, or grant CAP_NET_BIND_SERVICE", err)
	case errors.Is(err, unix.EAFNOSUPPORT):
		return fmt.Errorf("%w: use an IPv4 address", err)
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w: raise the limit with ulimit -n", err)
	}
	return err
}
