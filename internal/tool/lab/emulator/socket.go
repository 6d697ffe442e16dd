package emulator

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	ringBytes  = 32 << 20 // holds a burst of several windows
	blockBytes = 128 << 10
	slotHeader = 128 // is more than the kernel puts before a frame
	sendBatch  = 16
)

// A socket is a packet socket on all the interfaces of a network namespace. The kernel copies each
// frame into its ring with the time of arrival, so the verdicts do not depend on when we get a CPU.
//
// It makes raw system calls, because the others would keep the runtime's monitor thread awake.
type socket struct {
	fd        int
	ring      []byte
	slotBytes int
	next      int // the offset in ring of the slot to read

	messages  [sendBatch]mmsghdr
	vectors   [sendBatch]unix.Iovec
	addresses [sendBatch]unix.RawSockaddrLinklayer
}

type mmsghdr struct {
	header unix.Msghdr
	_      uint32 // the kernel writes the length here
}

func openSocket(maxFrame int) (*socket, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	s := &socket{fd: fd, slotBytes: 1 << bits.Len(uint(slotHeader+maxFrame))}
	layout := unix.TpacketReq{
		Block_size: blockBytes, Block_nr: ringBytes / blockBytes,
		Frame_size: uint32(s.slotBytes), Frame_nr: uint32(ringBytes / s.slotBytes),
	}
	everyProtocol := binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
	// Version 3 of the ring would hold frames back until a block is full.
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V2),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1),
		unix.SetsockoptTpacketReq(fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &layout),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol}))
	if err == nil {
		s.ring, err = unix.Mmap(fd, 0, ringBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("set up a packet socket's ring: %w", err)
	}
	return s, nil
}

func (s *socket) slot() *unix.Tpacket2Hdr {
	return (*unix.Tpacket2Hdr)(unsafe.Pointer(&s.ring[s.next]))
}

// peek returns the oldest frame and when it arrived, or nil. The frame is valid until release.
func (s *socket) peek() ([]byte, time.Time) {
	slot := s.slot()
	// The kernel writes the status after the frame.
	if atomic.LoadUint32(&slot.Status)&unix.TP_STATUS_USER == 0 {
		return nil, time.Time{}
	}
	return s.ring[s.next+int(slot.Mac):][:slot.Snaplen], time.Unix(int64(slot.Sec), int64(slot.Nsec))
}

func (s *socket) release() {
	atomic.StoreUint32(&s.slot().Status, unix.TP_STATUS_KERNEL)
	s.next = (s.next + s.slotBytes) % ringBytes
}

// overruns returns how many frames have found the ring full since the last call.
func (s *socket) overruns() uint64 {
	stats, err := unix.GetsockoptTpacketStats(s.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err != nil {
		return 0
	}
	return uint64(stats.Drops)
}

// send sends up to sendBatch frames, and returns how many went before the first that failed.
func (s *socket) send(frames []*frame) int {
	for i, f := range frames {
		s.addresses[i] = unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Ifindex: f.to.ifindex}
		s.vectors[i].Base = &f.bytes[0]
		s.vectors[i].SetLen(len(f.bytes))
		s.messages[i].header = unix.Msghdr{
			Name: (*byte)(unsafe.Pointer(&s.addresses[i])), Namelen: unix.SizeofSockaddrLinklayer, Iov: &s.vectors[i], Iovlen: 1,
		}
	}
	sent, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG,
		uintptr(s.fd), uintptr(unsafe.Pointer(&s.messages)), uintptr(len(frames)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(sent)
}

// sleep returns after the duration or a signal, or at a frame's arrival if that is asked for.
func (s *socket) sleep(duration time.Duration, untilArrival bool) {
	timeout := unix.NsecToTimespec(int64(duration))
	watched := unix.PollFd{Fd: -1, Events: unix.POLLIN}
	if untilArrival {
		watched.Fd = int32(s.fd)
	}
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
}
