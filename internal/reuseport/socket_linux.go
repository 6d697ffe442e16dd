package reuseport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/device/packet"
)

// helloBytes is the receive buffer that is asked for. It holds the hellos of a few thousand peers.
const helloBytes = 4 << 20

func listen(addr netip.AddrPort, dscp packet.DSCP) (*net.UDPConn, error) {
	// With the packet's information, an answer leaves from the address that the hello came to.
	options := [][3]int{
		{unix.SOL_SOCKET, unix.SO_REUSEPORT, 1}, {unix.SOL_SOCKET, unix.SO_RCVBUF, helloBytes},
		{unix.IPPROTO_IP, unix.IP_TOS, int(dscp.With(0))},
	}
	network := "udp4"
	if addr.Addr().Is4() {
		options = append(options, [3]int{unix.IPPROTO_IP, unix.IP_PKTINFO, 1})
	} else {
		network = "udp"
		options = append(options, [3]int{unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1}, [3]int{unix.IPPROTO_IPV6, unix.IPV6_TCLASS, int(dscp.With(0))})
	}
	set := func(fd uintptr) (err error) {
		for _, o := range options {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), o[0], o[1], o[2]))
		}
		return err
	}
	// For port 0, the kernel could pick one that other sockets of this user share already.
	if addr.Port() == 0 {
		probe, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(addr))
		if err != nil {
			return nil, err
		}
		addr = netip.AddrPortFrom(addr.Addr(), probe.LocalAddr().(*net.UDPAddr).AddrPort().Port())
		_ = probe.Close() // Nothing was sent on it.
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = set(fd) })
		return errors.Join(controlErr, err)
	}}
	conn, err := config.ListenPacket(context.Background(), network, addr.String())
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("%w: its owner (ss -ulpn names it) is another user's, or does not set ReusePort", err)
	}
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}
