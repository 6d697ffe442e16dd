package xdp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernel is what the data path asks of the kernel besides the rings. Tests put a
// script behind it, since veth shows little of what real drivers do.
type kernel interface {
	// kick starts transmission.
	kick() unix.Errno
	// wake makes a driver that ran out of buffers look at the fill ring again.
	// With busy polling, it runs the driver.
	wake()
	// unbound reports, once, that the interface was removed.
	unbound() bool
	// hasNAPI reports whether the socket knows the driver's poll loop for its queue.
	hasNAPI() bool
}

// A descriptor is the real kernel. Its calls never wait, so they skip the
// scheduler's bookkeeping.
type descriptor int

func (fd descriptor) kick() unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
	return errno
}

func (fd descriptor) wake() {
	// On failure the driver's flag stays set, and the next Receive tries again.
	_, _, _ = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
}

func (fd descriptor) unbound() bool {
	pending, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
	return err == nil && unix.Errno(pending) == unix.ENETDOWN
}

func (fd descriptor) hasNAPI() bool {
	id, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_INCOMING_NAPI_ID)
	return err == nil && id != 0
}

func addressOf(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

func registerUMEM(fd int, frames []byte, chunkSize uint32) error {
	reg := unix.XDPUmemReg{Addr: uint64(addressOf(frames)), Len: uint64(len(frames)), Size: chunkSize}
	return unix.SetsockoptString(fd, unix.SOL_XDP, unix.XDP_UMEM_REG, unsafe.String((*byte)(unsafe.Pointer(&reg)), unsafe.Sizeof(reg)))
}

// getOption leaves alone the fields that an older kernel does not know.
func getOption[T unix.XDPMmapOffsets | unix.XDPStatistics](fd, option int, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_XDP, uintptr(option),
		uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
