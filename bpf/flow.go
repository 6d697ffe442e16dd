package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// ViaKernel is the bit of a datagram's first byte that makes the program leave it
// to the kernel, where it can be merged with others by GRO.
const ViaKernel = 0x20

// A Flow is the traffic that one endpoint receives.
type Flow struct {
	key steerFlow
	err error // why it cannot be steered
}

// UDP is the flow of datagrams to an address and port. The kernel still gets those
// that are empty, malformed, fragmented, marked [ViaKernel] or have IPv4 options or
// IPv6 extension headers, so hold a UDP socket on the port too. Nothing checks the
// UDP checksum of the others.
func UDP(to netip.AddrPort) Flow {
	if !to.IsValid() || to.Port() == 0 {
		return Flow{err: fmt.Errorf("bpf: cannot steer %v: it takes an address and a port", to)}
	}
	key := steerFlow{Port: bigEndian(to.Port()), EtherType: bigEndian(unix.ETH_P_IPV6)}
	if to.Addr().Unmap().Is4() {
		key.EtherType = bigEndian(unix.ETH_P_IP)
	}
	addr := to.Addr().As16()
	for i := range key.Addr {
		key.Addr[i] = binary.NativeEndian.Uint32(addr[4*i:])
	}
	return Flow{key: key}
}

// EtherType is the flow of all frames of one type, such as 0x88b5, which is set
// aside for experiments. The host cannot spare IPv4, IPv6, ARP or 802.1Q.
func EtherType(etherType uint16) Flow {
	switch etherType {
	case 0, unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_ARP, unix.ETH_P_8021Q:
		return Flow{err: fmt.Errorf("bpf: cannot take EtherType %#04x from the kernel; pick another, such as 0x88b5", etherType)}
	}
	return Flow{key: steerFlow{EtherType: bigEndian(etherType)}}
}

func (f Flow) check() error {
	if f.err == nil && f.key == (steerFlow{}) {
		return errors.New("bpf: cannot steer the zero Flow; make one with UDP or EtherType")
	}
	return f.err
}

func bigEndian(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}
