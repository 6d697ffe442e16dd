package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/shm"
)

// maxPath is the room in a sockaddr_un, less the final NUL.
const maxPath = len(unix.RawSockaddrUnix{}.Path) - 1

func errTaken(path string) error {
	return fmt.Errorf("another node manager listens at %s; stop it, or name another socket", path)
}

// listen makes a socket that every user may connect to. release removes its files.
func listen(path string) (listener int, release func(), err error) {
	if len(path) > maxPath {
		return -1, nil, fmt.Errorf("the socket's path has %d bytes, and Linux allows %d", len(path), maxPath)
	}
	if strings.HasPrefix(path, "@") {
		listener, err = shm.Listen(path)
		if errors.Is(err, unix.EADDRINUSE) {
			err = errTaken(path)
		}
		return listener, func() {}, err
	}
	unlock, err := lock(path)
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; run as root, or name a socket in a folder of your own", err)
	}
	if err != nil {
		return -1, nil, err
	}
	err = removeStale(path)
	if err == nil {
		listener, err = shm.Listen(path)
	}
	if err != nil {
		unlock()
		return -1, nil, err
	}
	release = func() {
		_ = os.Remove(path) // the next manager would
		unlock()
	}
	if err := os.Chmod(path, 0o666); err != nil {
		unix.Close(listener)
		release()
		return -1, nil, err
	}
	return listener, release, nil
}

// lock keeps two managers that start together from taking each other's socket for stale.
func lock(path string) (unlock func(), err error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errTaken(path)
		}
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	held, _ := file.Stat()
	if named, _ := os.Lstat(file.Name()); !os.SameFile(held, named) { // its last holder has just removed it
		file.Close()
		return lock(path)
	}
	return func() {
		_ = os.Remove(file.Name()) // it does no harm if it stays
		file.Close()
	}, nil
}

// makeFolder makes those that are missing so that every user can enter them, whatever the umask.
func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// removeStale removes the socket of a manager that was killed, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket; name another path", path)
	}
	probe, err := shm.Connect(path)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	case err != nil:
		return fmt.Errorf("%w; the socket may be in use, so name another", err)
	}
	unix.Close(probe)
	return errTaken(path) // The listener may be systemd, on a manager's behalf.
}

// adopt turns a listener that somebody else has made into one such as shm.Listen returns.
func adopt(file *os.File) (listener int, err error) {
	defer file.Close()
	fd := int(file.Fd())
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	listening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	if kind != unix.SOCK_SEQPACKET || listening == 0 {
		return -1, errors.New("the socket that was passed is of the wrong kind; its unit needs ListenSequentialPacket and Accept=no")
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return -1, os.NewSyscallError("fcntl", err)
	}
	listener, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return listener, os.NewSyscallError("fcntl", err)
}
