package statsock

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/shm"
)

const (
	// answerInterval bounds what clients can cost the process, however many there are.
	answerInterval = 2 * time.Millisecond
	// acceptRetryDelay is the pause after a failed accept, as for lack of descriptors.
	acceptRetryDelay = 100 * time.Millisecond
	closeTimeout     = 2 * time.Second
	// overflowUID stands for every user that a user namespace has no number for.
	overflowUID = 65534
)

// A Server answers its own user and root.
type Server struct {
	listener *net.UnixListener
	ended    chan struct{}
}

// Serve opens a stats socket in the calling thread's network namespace. report is called on
// another goroutine, once for each question. sharedPort is zero unless the endpoint has a part in a shared address.
func Serve[T any](role Role, rank int, addr netip.AddrPort, sharedPort uint16, report func() T) (*Server, error) {
	name := Name{Role: role, UID: uint32(os.Geteuid()), Rank: rank, SharedPort: sharedPort, Nonce: rand.Uint32()}
	if addr.IsValid() {
		name.Addr = netip.AddrPortFrom(addr.Addr().WithZone(""), addr.Port()).String()
	}
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: name.String()})
	if err != nil {
		return nil, err
	}
	// The last close of a descriptor that a client has passed could block. Linux 6.16 lets us refuse them.
	control(listener, func(fd int) { _ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSRIGHTS, 0) })
	s := &Server{listener: listener, ended: make(chan struct{})}
	go s.serve(func() ([]byte, error) { return json.Marshal(report()) })
	return s, nil
}

// Close closes the socket, unless s is nil. No client can hold that up for long.
func (s *Server) Close() {
	if s == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		s.listener.Close()
		<-s.ended
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

func (s *Server) serve(answer func() ([]byte, error)) {
	defer close(s.ended)
	for {
		conn, err := s.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptRetryDelay)
			continue
		}
		pause := answerInterval
		control(conn, func(fd int) {
			if hungUp(fd) { // Such connections pile up while the process is stopped.
				pause /= 20
			} else if authorized(fd) {
				reply(fd, answer)
			}
		})
		conn.Close()
		time.Sleep(pause)
	}
}

// control calls use with the descriptor of a socket, unless that is closed.
func control(socket syscall.Conn, use func(fd int)) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// reply never blocks on the client, which finds out by itself if nothing comes.
func reply(fd int, answer func() ([]byte, error)) {
	if message, err := answer(); err == nil {
		_ = shm.Send(fd, message, -1)
	}
}

func hungUp(fd int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return n > 0
}

func authorized(fd int) bool {
	client, err := shm.Credentials(fd)
	if err != nil || client.Uid != 0 && int(client.Uid) != os.Geteuid() {
		return false
	}
	return client.Uid != overflowUID || everyUserIsMapped()
}

func everyUserIsMapped() bool {
	mapping, err := os.ReadFile("/proc/self/uid_map")
	return errors.Is(err, os.ErrNotExist) || strings.Contains(string(mapping), " 4294967295\n")
}
