package shm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/ring"
)

const memoryBytes = 2 * ring.FramesBytes

// NewMemory returns the descriptor of the memory file for a connection.
func NewMemory() (int, error) {
	fd, err := unix.MemfdCreate("xnic", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, os.NewSyscallError("memfd_create", err)
	}
	err = unix.Ftruncate(fd, memoryBytes)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("size the shared memory: %w", err)
	}
	return fd, nil
}

// mapMemory refuses memory that the other end could shrink, which would kill us with SIGBUS.
func mapMemory(fd int) ([]byte, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &stat) != nil || stat.Size != memoryBytes {
		return nil, errors.New("the shared memory is not what this release of xnic makes")
	}
	memory, err := unix.Mmap(fd, 0, memoryBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, os.NewSyscallError("mmap", err)
}
