//go:build unix

package pmi

import (
	"errors"

	"golang.org/x/sys/unix"
)

// checkInherited looks at fd without changing it. A rank's children inherit
// PMI_FD but not the descriptor, so the number may by now mean anything.
func checkInherited(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil {
		return err
	}
	// Go opens everything close-on-exec, and nothing so marked survives an exec.
	if flags&unix.FD_CLOEXEC != 0 {
		return errors.New("this process opened it itself")
	}
	kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err != nil {
		return err
	}
	if kind != unix.SOCK_STREAM {
		return errors.New("not a stream socket")
	}
	_, err = unix.Getpeername(fd)
	return err
}
