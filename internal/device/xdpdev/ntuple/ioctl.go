package ntuple

import (
	"encoding/binary"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/ethtool.h.
const (
	udpV6Flow      = 0x06
	flowExtended   = 0x80000000 // FLOW_EXT, which some drivers set on every rule that they return
	driverLocates  = 0x80000000 // RX_CLS_LOC_SPECIAL
	anyLocation    = 0xffffffff
	maxListedRules = 1 << 16
)

// fields is union ethtool_flow_union followed by struct ethtool_flow_ext.
type fields [52 + 20]byte

// A spec is struct ethtool_rx_flow_spec.
type spec struct {
	flowType    uint32
	value, mask fields
	queue       uint64
	location    uint32
}

// A request is struct ethtool_rxnfc, with room for the locations that follow it.
type request struct {
	command   uint32
	_         uint32
	data      uint64
	spec      spec
	count     uint32
	locations [maxListedRules]uint32
}

// newSpec matches UDP to an address and port, from anywhere.
func newSpec(to netip.AddrPort, queue int) spec {
	s := spec{flowType: udpV6Flow, queue: uint64(queue)}
	if to.Addr().Is4() {
		s.flowType = unix.UDP_V4_FLOW
	}
	// The fields are source, destination, source port and destination port.
	addr := to.Addr().AsSlice()
	copy(s.value[len(addr):], addr)
	copy(s.mask[len(addr):], net.CIDRMask(8*len(addr), 8*len(addr)))
	binary.BigEndian.PutUint16(s.value[2*len(addr)+2:], to.Port())
	binary.BigEndian.PutUint16(s.mask[2*len(addr)+2:], 0xffff)
	return s
}

// is reports whether a rule that the driver returned does just what ours does.
func (s spec) is(ours spec) bool {
	s.flowType &^= flowExtended
	s.location = ours.location
	return s == ours
}

// A driver answers requests for one interface. Tests put a script behind it.
type driver func(*request) error

// driverOf returns the driver of an interface in the namespace of the thread that calls it.
func driverOf(ifindex int) driver {
	return func(r *request) error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		var named unix.Ifreq
		named.SetUint32(uint32(ifindex))
		if err := unix.IoctlIfreq(fd, unix.SIOCGIFNAME, &named); err != nil {
			return err
		}
		ifreq := struct {
			name    [unix.IFNAMSIZ]byte
			request *request
			_       [16]byte
		}{request: r}
		copy(ifreq.name[:], named.Name())
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&ifreq))); errno != 0 {
			return errno
		}
		return nil
	}
}
