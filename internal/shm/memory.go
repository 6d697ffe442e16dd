package shm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/ring"
)

const (
	memoryBytes = 2 * ring.FramesBytes
	// extraOffset is a multiple of every page size.
	extraOffset = (memoryBytes + 1<<16 - 1) &^ (1<<16 - 1)
)

// NewMemory returns the descriptor of the memory file for a connection.
func NewMemory() (int, error) { return NewMemoryWith(0) }

// NewMemoryWith is NewMemory with extra bytes behind the rings, for MapExtra. They take no memory until they are used.
func NewMemoryWith(extra int) (int, error) {
	fd, err := unix.MemfdCreate("xnic", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, os.NewSyscallError("memfd_create", err)
	}
	err = unix.Ftruncate(fd, int64(extraOffset+extra))
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		unix.Close(fd)
		return -1, fmt.Errorf("size the shared memory: %w", err)
	}
	return fd, nil
}

// MapExtra maps the extra bytes of NewMemoryWith. The caller unmaps them.
func MapExtra(fd, extra int) ([]byte, error) { return mapRange(fd, extraOffset, extra) }

func mapMemory(fd int) ([]byte, error) { return mapRange(fd, 0, memoryBytes) }

// mapRange refuses memory that the other end could shrink, which would kill us with SIGBUS.
func mapRange(fd int, offset int64, size int) ([]byte, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(fd, &stat) != nil || stat.Size < offset+int64(size) {
		return nil, errors.New("the shared memory is not what this release of xnic makes")
	}
	memory, err := unix.Mmap(fd, offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, os.NewSyscallError("mmap", err)
}
