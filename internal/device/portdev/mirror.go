package portdev

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/device/packet"
)

// mirrorBatch bounds the work of one Receive.
const mirrorBatch = 64

// A mirror is a packet socket that gets copies of the kernel's ARP or neighbour solicitations.
// A port that the kernel shares must leave those to the kernel, since a card's flow rules can
// neither copy a frame nor tell whose address it asks for.
type mirror struct {
	fd    int
	frame [256]byte
}

// openMirror works in the calling thread's network namespace.
func openMirror(ifindex int, addr netip.Addr) (*mirror, error) {
	// With no protocol, the socket gets nothing before it has its filter.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket for ARP beside the kernel, which takes CAP_NET_RAW: %w", err)
	}
	var protocol uint16 = unix.ETH_P_ARP
	if addr.Is6() {
		protocol = unix.ETH_P_IPV6
		err = joinSolicitedNode(fd, ifindex, addr.As16())
	}
	if err == nil {
		bigEndian := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol))
		err = unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: bigEndian, Ifindex: ifindex})
	}
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("listen for neighbours on the kernel's interface: %w", err)
	}
	return &mirror{fd: fd}, nil
}

// joinSolicitedNode has the NIC pass the group that solicitations for addr go to (RFC 4291,
// section 2.7.1), and the socket drop the rest of the kernel's IPv6.
func joinSolicitedNode(fd, ifindex int, addr [16]byte) error {
	group := [8]byte{0x33, 0x33, 0xff, addr[13], addr[14], addr[15]}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: binary.BigEndian.Uint32(group[:]), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: uint32(len(mirror{}.frame))},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program); err != nil {
		return err
	}
	request := unix.PacketMreq{Ifindex: int32(ifindex), Type: unix.PACKET_MR_MULTICAST, Alen: uint16(len(packet.MAC{})), Address: group}
	return unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &request)
}

// close does nothing to a nil mirror.
func (m *mirror) close() error {
	if m == nil {
		return nil
	}
	return unix.Close(m.fd)
}

// readMirror gives the neighbour table what the mirror holds.
func (d *Device) readMirror() {
	for range mirrorBatch {
		n, err := unix.Read(d.mirror.fd, d.mirror.frame[:])
		if err != nil {
			return
		}
		var ip packet.IP
		message, ok := packet.ParseARP(d.mirror.frame[:n])
		if !ok && ip.Parse(d.mirror.frame[:n]) {
			message, ok = ip.Discovery()
		}
		if ok {
			d.neighbours.receive(message, d.now)
		}
	}
}
