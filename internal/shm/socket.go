package shm

// Only ConnectWithin can block. The calls on the data path bypass the Go scheduler.

import (
	"cmp"
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const socketType = unix.SOCK_SEQPACKET | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// Listen returns a listening socket. A name that starts with @ is abstract: it belongs
// to the network namespace, and goes with the socket.
func Listen(name string) (fd int, err error) {
	return open("listen on", name, func(fd int, addr unix.Sockaddr) error {
		if err := unix.Bind(fd, addr); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
}

// Connect returns a socket that is connected to a listener.
func Connect(name string) (fd int, err error) { return open("connect to", name, unix.Connect) }

// ConnectWithin is Connect, but waits for its turn if the listener's backlog is full.
func ConnectWithin(name string, limit time.Duration) (fd int, err error) {
	return open("connect to", name, func(fd int, addr unix.Sockaddr) error {
		timeout := unix.NsecToTimeval(int64(limit))
		err := errors.Join(unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout), unix.SetNonblock(fd, false))
		if err != nil {
			return err
		}
		deadline := time.Now().Add(limit)
		err = unix.Connect(fd, addr)
		for errors.Is(err, unix.EINTR) && time.Now().Before(deadline) {
			err = unix.Connect(fd, addr)
		}
		return cmp.Or(err, unix.SetNonblock(fd, true))
	})
}

func open(verb, name string, use func(int, unix.Sockaddr) error) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, socketType, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	if err := use(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		unix.Close(fd)
		return -1, &os.PathError{Op: verb, Path: name, Err: err}
	}
	return fd, nil
}

// Accept returns the next connection. If there is none, the error is unix.EAGAIN.
func Accept(listener int) (fd int, err error) {
	fd, _, err = unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	return fd, err
}

// CloseFD closes a descriptor unless it is -1, and sets it to -1.
func CloseFD(fd *int) {
	if *fd >= 0 {
		unix.Close(*fd)
		*fd = -1
	}
}

// Credentials returns who is at the other end of a socket, as the kernel vouches for it.
func Credentials(fd int) (*unix.Ucred, error) {
	return unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
}

// overflowUID is nobody, and also how a user namespace shows every user that it does not map.
const overflowUID = 65534

// IsOwnUser reports whether credentials are those of this process's user.
func IsOwnUser(peer *unix.Ucred) bool {
	if int(peer.Uid) != os.Geteuid() {
		return false
	}
	// The kernel checks the right to signal against the unmapped ids. Signal 0 only tests that right.
	return peer.Uid != overflowUID || peer.Pid > 0 && unix.Kill(int(peer.Pid), 0) == nil
}

// Send sends a message, and with it a descriptor unless that is negative.
func Send(fd int, message []byte, passed int) error {
	var rights []byte
	if passed >= 0 {
		rights = unix.UnixRights(passed)
	}
	return unix.Sendmsg(fd, message, rights, nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT)
}

// Receive reads a message into buf, and returns the descriptor that came with it or -1.
// The error is unix.EAGAIN if there is no message yet, and ErrHungUp if none will come.
func Receive(fd int, buf []byte) (message []byte, passed int, err error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := unix.Recvmsg(fd, buf, control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	switch {
	case errors.Is(err, unix.ECONNRESET):
		// The other end closed with a message of ours unread. The kernel reports that once, before the remaining messages.
		return Receive(fd, buf)
	case errors.Is(err, unix.EAGAIN):
		return nil, -1, err
	case err != nil:
		return nil, -1, ErrHungUp
	}
	passed = -1
	if headers, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(headers) > 0 {
		fds, _ := unix.ParseUnixRights(&headers[0]) // another kind of control message yields none
		for _, each := range fds {
			if passed < 0 && n > 0 {
				passed = each
			} else {
				unix.Close(each)
			}
		}
	}
	if n == 0 {
		return nil, -1, ErrHungUp
	}
	return buf[:n], passed, nil
}

func hungUp(fd int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return n > 0
}

var doorbell = [1]byte{1}

// ringDoorbell ignores failure: a full socket will wake its reader anyway, and a closed one is noticed by reading.
func ringDoorbell(fd int) {
	const flags = unix.MSG_NOSIGNAL | unix.MSG_DONTWAIT
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&doorbell)), 1, flags, 0, 0)
}

// readDoorbell reads one doorbell, and reports false if the other end has closed the socket.
func readDoorbell(fd int) (open bool) {
	var b [1]byte
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b)), 1, unix.MSG_DONTWAIT, 0, 0)
	return errno == unix.EAGAIN || errno == 0 && n > 0
}

func pollEvents(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
