package udpdev

// This file holds the kernel's structures and all use of unsafe. No call here can
// block, so each is raw and spares the scheduler's bookkeeping.

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// A sockaddr holds a sockaddr_in or a sockaddr_in6.
type sockaddr struct {
	family uint16
	port   [2]byte
	ipv4   [4]byte // the flow label, in IPv6
	ipv6   [16]byte
	_      uint32
}

func sockaddrOf(addr netip.AddrPort) (s sockaddr) {
	binary.BigEndian.PutUint16(s.port[:], addr.Port())
	if ip := addr.Addr().Unmap(); ip.Is4() {
		s.family = unix.AF_INET
		s.ipv4 = ip.As4()
	} else {
		s.family = unix.AF_INET6
		s.ipv6 = ip.As16()
	}
	return s
}

func (s *sockaddr) addrPort() netip.AddrPort {
	ip := netip.AddrFrom4(s.ipv4)
	if s.family == unix.AF_INET6 {
		ip = netip.AddrFrom16(s.ipv6).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(s.port[:]))
}

// A header is the kernel's mmsghdr.
type header struct {
	unix.Msghdr
	length uint32
}

// A message is what a header points to. It must not move after that.
type message struct {
	peer    sockaddr
	vector  unix.Iovec
	buffer  []byte
	control control

	// Of one that is sent.
	from      *port
	source    netip.Addr
	ecn       bool
	pathEnd   int // where the path's messages end in control
	datagrams int
	segment   int // their size, if they are a GSO batch
}

// prepare makes m one datagram on a path.
func (h *header) prepare(m *message, p *Path, payload []byte) {
	m.point(payload)
	m.datagrams = 1
	m.segment = 0
	if p.gso {
		m.segment = len(payload)
	}
	m.peer = p.to
	m.source = p.source
	m.from = p.from
	m.ecn = p.ecn
	m.pathEnd = m.control.putSource(p.source)
	if !p.ecn { // Nearly all paths have ECN, so that is the socket's own class.
		m.pathEnd = m.control.putClass(m.pathEnd, p.to.family, p.device.dscp.With(device.NotECT))
	}
	h.SetControllen(m.pathEnd)
}

// segmentBy has the kernel cut m into its datagrams.
func (h *header) segmentBy(m *message) {
	h.SetControllen(m.control.putSegment(m.pathEnd, m.segment))
}

// takeControl returns what the kernel has said of what m has received, and readies h for more.
func (h *header) takeControl(m *message) controlInfo {
	size := h.Controllen
	h.SetControllen(len(m.control))
	return parseControl(m.control[:size])
}

func (m *message) point(buffer []byte) {
	m.buffer = buffer
	m.vector.Base = unsafe.SliceData(buffer)
	m.vector.SetLen(len(buffer))
}

// A batch is an array for sendmmsg or recvmmsg, with its buffers.
type batch struct {
	headers  []header
	messages []message
}

func newBatch(n, size int) batch {
	b := batch{headers: make([]header, n), messages: make([]message, n)}
	for i := range n {
		h, m := &b.headers[i], &b.messages[i]
		m.point(make([]byte, size))
		h.Msghdr = unix.Msghdr{
			Name: (*byte)(unsafe.Pointer(&m.peer)), Namelen: unix.SizeofSockaddrInet6,
			Iov: &m.vector, Iovlen: 1, Control: &m.control[0],
		}
		h.SetControllen(min(size, len(m.control)))
	}
	return b
}

// send is sendmmsg. A lone message that has no control messages goes by sendto, which spares
// the kernel the copies of a header and a vector.
func send(fd int, headers []header) (int, unix.Errno) {
	h := &headers[0]
	if len(headers) > 1 || h.Controllen > 0 {
		return transfer(unix.SYS_SENDMMSG, fd, headers)
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(h.Iov.Base)), uintptr(h.Iov.Len), 0,
		uintptr(unsafe.Pointer(h.Name)), uintptr(h.Namelen))
	if errno != 0 {
		return 0, errno
	}
	return 1, 0
}

// transfer calls sendmmsg or recvmmsg, and returns how many messages it moved.
func transfer(call uintptr, fd int, headers []header) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// readError takes one entry of the error queue, and returns the length of its quote.
func readError(fd int, h *header) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(h)), unix.MSG_ERRQUEUE)
	return int(n), errno
}

// routable asks the kernel to find a route to a peer, from source if that is valid, without
// sending anything. Unlike a send, this neither reports nor clears the socket's pending error.
func routable(fd int, source netip.Addr, to sockaddr) bool {
	const msgProbe = 0x10
	var c control
	h := unix.Msghdr{Name: (*byte)(unsafe.Pointer(&to)), Namelen: unix.SizeofSockaddrInet6, Control: &c[0]}
	h.SetControllen(c.putSource(source))
	_, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&h)), msgProbe)
	return errno == 0
}

// bind binds the socket, and returns its address with the port that it got.
func bind(fd int, addr netip.AddrPort) (netip.AddrPort, error) {
	s, size := sockaddrOf(addr), uint32(unix.SizeofSockaddrInet6)
	_, _, errno := unix.RawSyscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&s)), uintptr(size))
	if errno == 0 {
		_, _, errno = unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&s)), uintptr(unsafe.Pointer(&size)))
	}
	if errno != 0 {
		return netip.AddrPort{}, errno
	}
	return s.addrPort(), nil
}

// kernelDrops returns how many datagrams the socket had no room for, or found corrupt.
func kernelDrops(fd int) uint64 {
	var counters [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(counters))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&counters)), uintptr(unsafe.Pointer(&size)), 0)
	return uint64(counters[unix.SK_MEMINFO_DROPS])
}
