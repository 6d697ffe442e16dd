package xdpdev

import (
	"os"

	"golang.org/x/sys/unix"
)

// A slot is a descriptor that Sleep watches. Another goroutine may be asleep while the
// device changes queues, so the number stays and the file behind it is swapped: a
// socket, or else one that is never readable.
type slot int

func newSlot() (slot, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return slot(fd), os.NewSyscallError("eventfd", err)
}

func (s slot) fill(fd int) error {
	return os.NewSyscallError("dup3", unix.Dup3(fd, int(s), unix.O_CLOEXEC))
}

func (s slot) vacate() error {
	blank, err := newSlot()
	if err != nil {
		return err
	}
	defer unix.Close(int(blank))
	return s.fill(int(blank))
}

func (s slot) close() error { return unix.Close(int(s)) }
