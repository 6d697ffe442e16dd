package udpdev

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/route"
)

const (
	// bufferBytes is a limit, not an allocation: only waiting datagrams take memory.
	bufferBytes = 16 << 20
	// errorBytes is the receive buffer of a socket that only sends. It holds a burst of ICMP errors.
	errorBytes = 8 << 10
)

type option struct{ level, name, value int }

// optionsFor returns the options of a socket that sends and, with listening, receives.
// PMTUDISC_PROBE forbids fragments and ignores the cached path MTU, as AF_XDP does.
func optionsFor(addr netip.Addr, dscp packet.DSCP, listening bool) []option {
	room := errorBytes
	if listening {
		room = bufferBytes
	}
	class := int(dscp.With(device.ECT0))
	options := []option{
		{unix.IPPROTO_IP, unix.IP_TOS, class},
		{unix.IPPROTO_IP, unix.IP_RECVTOS, 1},
		{unix.IPPROTO_IP, unix.IP_RECVERR, 1},
		{unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE},
		{unix.SOL_UDP, unix.UDP_GRO, 1},
		{unix.SOL_SOCKET, unix.SO_RCVBUF, room},
		{unix.SOL_SOCKET, unix.SO_SNDBUF, bufferBytes},
	}
	// Only a wildcard socket has to be told which of its addresses a datagram was sent to.
	locals := 0
	if listening && addr.IsUnspecified() {
		locals = 1
	}
	if addr.Is4() {
		return append(options, option{unix.IPPROTO_IP, unix.IP_PKTINFO, locals})
	}
	return append(options,
		option{unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, locals}, // for IPv4 too, as a mapped address
		option{unix.IPPROTO_IPV6, unix.IPV6_TCLASS, class},
		option{unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, 1},
		option{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0},
		option{unix.IPPROTO_IPV6, unix.IPV6_RECVERR, 1},
		option{unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_PROBE},
		option{unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG, 1},
	)
}

func openSocket(addr netip.AddrPort, dscp packet.DSCP) (fd int, info device.Info, err error) {
	ip := addr.Addr()
	nic := route.Interface{MTU: packet.WildcardMTU}
	err = packet.CheckSocketAddr(ip)
	if err == nil && !ip.IsUnspecified() {
		nic, err = route.InterfaceOf(ip)
	}
	if err != nil {
		return -1, info, err
	}
	info = device.Info{Interface: nic.Name, MaxPayload: packet.SocketPayload(ip, nic.MTU)}
	fd, info.Addr, err = openBound(addr, dscp, true)
	if err != nil {
		return -1, info, err
	}
	// Without CAP_NET_ADMIN this fails, which leaves net.core.rmem_max.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferBytes)
	room, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF) // every socket has one
	info.Backlog = packet.SocketBacklog(room, info.MaxPayload)
	return fd, info, nil
}

func openBound(addr netip.AddrPort, dscp packet.DSCP, listening bool) (fd int, bound netip.AddrPort, err error) {
	family := unix.AF_INET
	if addr.Addr().Is6() {
		family = unix.AF_INET6
	}
	fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, bound, err
	}
	err = configure(fd, optionsFor(addr.Addr(), dscp, listening))
	if err == nil {
		bound, err = bind(fd, addr)
	}
	if err != nil {
		unix.Close(fd)
		return -1, bound, err
	}
	return fd, bound, nil
}

func configure(fd int, options []option) error {
	for _, o := range options {
		if err := unix.SetsockoptInt(fd, o.level, o.name, o.value); err != nil {
			return os.NewSyscallError("setsockopt", err)
		}
	}
	// Without CAP_NET_ADMIN this fails, which leaves net.core.wmem_max.
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferBytes)
	return nil
}

// explain adds the remedy to the errors that have one.
func explain(err error) error {
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return fmt.Errorf("%w: stop its owner (ss -ulpn names it), or use another port, or 0 for any; endpoints that share a port must all set ReusePort", err)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w: use a port above 1023, or grant CAP_NET_BIND_SERVICE", err)
	case errors.Is(err, unix.EAFNOSUPPORT):
		return fmt.Errorf("%w: use an IPv4 address", err)
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w: raise the limit with ulimit -n", err)
	}
	return err
}
