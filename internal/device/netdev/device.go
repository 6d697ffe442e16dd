// Package netdev is the UDP device on package net, for systems other than Linux.
//
// It has no GSO, no extra source ports and no ICMP errors. On Windows, the system picks
// the source address of what a device on a wildcard address sends, and there is no ECN or DSCP.
package netdev

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

// bufferBytes is what each of the socket's buffers is asked to hold. macOS refuses 8 MiB.
const bufferBytes = 4 << 20

// A Device is a device.Device on a net.UDPConn.
type Device struct {
	*receiver
	sender
	info device.Info
	err  error
}

var _ device.Device = (*Device)(nil)

// Open binds a socket. Port 0 picks a port, and [::] serves IPv4 too. If the host does not
// have the address, the error matches syscall.EADDRNOTAVAIL on every system.
func Open(addr netip.AddrPort, dscp packet.DSCP) (*Device, error) {
	if dscp != 0 && !setsClass {
		return nil, fmt.Errorf("set a DSCP on %s: %w; unset DSCP (or XNIC_DSCP), and have the system's QoS policy mark the packets",
			runtime.GOOS, errors.ErrUnsupported)
	}
	ip := addr.Addr().Unmap()
	nic, err := interfaceOf(ip)
	if err != nil {
		return nil, fmt.Errorf("open UDP %v: %w", addr, err)
	}
	network := "udp"
	if ip.Is4() {
		network = "udp4" // or else 0.0.0.0 would serve IPv6 too
	}
	conn, err := net.ListenUDP(network, &net.UDPAddr{IP: ip.AsSlice(), Port: int(addr.Port())})
	if err != nil {
		return nil, fmt.Errorf("open UDP %v: %w; use another port, or 0 for any", addr, err)
	}
	// A system that refuses an option only costs speed, or the choice of the source address.
	_ = conn.SetReadBuffer(bufferBytes)
	_ = conn.SetWriteBuffer(bufferBytes)
	switch ip {
	case netip.IPv4Unspecified():
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	case netip.IPv6Unspecified():
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
	}
	payload := packet.SocketPayload(ip, nic.MTU)
	frames := slices.Collect(slices.Chunk(make([]byte, device.MaxBatch*payload), payload))
	return &Device{
		sender:   sender{conn: conn, dscp: dscp, marker: newMarker(conn), frames: frames},
		receiver: startReceiver(conn, payload),
		info: device.Info{
			Addr:       netip.AddrPortFrom(ip, uint16(conn.LocalAddr().(*net.UDPAddr).Port)),
			Interface:  nic.Name,
			MaxPayload: payload,
			Backlog:    packet.SocketBacklog(receiveBuffer(conn, syscall.GetsockoptInt), payload),
		},
	}, nil
}

// interfaceOf returns the interface that has a local address.
func interfaceOf(ip netip.Addr) (net.Interface, error) {
	if err := packet.CheckSocketAddr(ip); err != nil {
		return net.Interface{}, err
	}
	if ip.IsUnspecified() {
		return net.Interface{MTU: packet.WildcardMTU}, nil
	}
	nics, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, err
	}
	matches := func(addr net.Addr) bool {
		prefix, _ := netip.ParsePrefix(addr.String()) // an invalid prefix matches nothing
		return prefix.Addr() == ip || ip.IsLoopback() && prefix.Contains(ip)
	}
	for _, nic := range nics {
		addrs, _ := nic.Addrs() // an interface that has gone has none
		if !slices.ContainsFunc(addrs, matches) {
			continue
		}
		if nic.MTU <= 0 { // as Windows says of loopback
			nic.MTU = packet.WildcardMTU
		}
		return nic, nil
	}
	return net.Interface{}, fmt.Errorf("no interface of this host has the address %v: %w", ip, syscall.EADDRNOTAVAIL)
}

// receiveBuffer returns the size that the system has granted. The type of a socket's
// descriptor differs between systems.
func receiveBuffer[FD ~int | ~uintptr](conn *net.UDPConn, getsockopt func(FD, int, int) (int, error)) int {
	size := 64 << 10             // the default of Windows, which is the smallest
	raw, _ := conn.SyscallConn() // it fails only for a nil connection
	_ = raw.Control(func(fd uintptr) {
		if granted, err := getsockopt(FD(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF); err == nil {
			size = granted
		}
	})
	return size
}

// Spin implements device.Device. It lets the goroutine run that reads the socket.
func (d *Device) Spin() { runtime.Gosched() }

// Watch implements device.Device. Package net cannot wait for another descriptor.
func (d *Device) Watch(int) error { return errors.ErrUnsupported }

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// Err implements device.Device. Only Close ends a UDP socket.
func (d *Device) Err() error { return d.err }

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	return device.Stats{KernelSent: d.sent, SendDropped: d.dropped, KernelReceived: d.received, ReceiveDropped: d.oversize}
}

// Close implements device.Device.
func (d *Device) Close() error {
	if d.err != nil {
		return nil
	}
	d.err = net.ErrClosed
	err := d.conn.Close()
	for range d.arrived { // until the reading goroutine has ended
	}
	return err
}
