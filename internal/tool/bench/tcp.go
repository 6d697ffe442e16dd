package bench

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// directRead is the size from which a copy costs more than the call that it saves.
const directRead = 8 << 10

// A tcpTransport is kernel TCP at its quickest: no delay, one write a message, and
// raw system calls spinning on a socket that no poller watches.
type tcpTransport struct {
	spinner
	fd int

	// Reads go through buffer, so that a run of short messages costs one call.
	buffer [64 << 10]byte
	unread []byte
}

// runTCP runs the workload over kernel TCP.
func runTCP(w *worker) error {
	t, err := openTCP(&w.task, w.announce)
	if err != nil {
		return err
	}
	defer t.Close()
	return w.runWorkload(t)
}

// openTCP accepts one connection at a server, and makes one at a client.
func openTCP(end *task, listening func(netip.AddrPort)) (*tcpTransport, error) {
	conn, err := connectTCP(end, listening)
	if err != nil {
		return nil, err
	}
	// Go's poller forgets the socket when conn closes, and the duplicate lives on.
	// It is non-blocking and has TCP_NODELAY, as all of Go's connections do.
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	t := &tcpTransport{spinner: spinner{sharedCPU: end.CPUs[0] == end.CPUs[1]}}
	if failed := raw.Control(func(fd uintptr) { t.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil {
		return nil, failed
	}
	return t, os.NewSyscallError("dup", err)
}

func connectTCP(end *task, listening func(netip.AddrPort)) (*net.TCPConn, error) {
	if !end.Serve {
		return net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(end.Remotes[0]))
	}
	return acceptTCP(netip.AddrPortFrom(end.Local.Addr(), 0), listening)
}

// acceptTCP accepts one connection.
func acceptTCP(addr netip.AddrPort, listening func(netip.AddrPort)) (*net.TCPConn, error) {
	return acceptTCPWith(net.ListenConfig{}, addr, listening)
}

func acceptTCPWith(config net.ListenConfig, addr netip.AddrPort, listening func(netip.AddrPort)) (*net.TCPConn, error) {
	listener, err := listenTCP(config, addr)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	listening(listener.Addr().(*net.TCPAddr).AddrPort())
	return listener.(*net.TCPListener).AcceptTCP()
}

func listenTCP(config net.ListenConfig, addr netip.AddrPort) (net.Listener, error) {
	// Go would listen with multipath TCP, which is not what is being measured.
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", addr.String())
}

func (t *tcpTransport) Close() error { return unix.Close(t.fd) }

func (t *tcpTransport) send(message []byte) error {
	for len(message) > 0 {
		n, err := t.move(unix.SYS_SENDTO, message)
		if err != nil {
			return err
		}
		message = message[n:]
	}
	return nil
}

func (t *tcpTransport) receive(message []byte) error {
	for {
		n := copy(message, t.unread)
		message = message[n:]
		t.unread = t.unread[n:]
		if len(message) == 0 {
			return nil
		}
		var err error
		if len(message) >= directRead {
			n, err = t.move(unix.SYS_RECVFROM, message)
			message = message[n:]
		} else {
			n, err = t.move(unix.SYS_RECVFROM, t.buffer[:])
			t.unread = t.buffer[:n]
		}
		if err != nil {
			return err
		}
	}
}

func (t *tcpTransport) sendStream(window [][]byte, times int) error {
	return sendOverTCP(t, window, times)
}

func (t *tcpTransport) receiveStream(window [][]byte, times int) error {
	return receiveOverTCP(t, window, times)
}

// sendOverTCP sends a stream. It waits for no reply until the end, since TCP has its own window.
func sendOverTCP(t transport, window [][]byte, times int) error {
	if err := each(window, times, t.send); err != nil {
		return err
	}
	return t.receive(make([]byte, 1))
}

func receiveOverTCP(t transport, window [][]byte, times int) error {
	if err := each(window, times, t.receive); err != nil {
		return err
	}
	return t.send(make([]byte, 1))
}

// move spins on sendto or recvfrom until that moves some bytes.
func (t *tcpTransport) move(call uintptr, p []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(t.fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
		switch {
		case errno == 0 && n == 0:
			return 0, io.ErrUnexpectedEOF
		case errno == 0:
			return int(n), nil
		case errno != unix.EAGAIN:
			return 0, errno
		}
		if err := t.spin(); err != nil {
			return 0, err
		}
	}
}
