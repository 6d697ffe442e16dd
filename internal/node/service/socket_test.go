package service

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node/manager"
)

// systemd keeps its copy of the socket, and gives it to one manager after another.
func TestAPassedSocketOutlastsItsManagers(t *testing.T) {
	addr := &net.UnixAddr{Net: "unixpacket", Name: filepath.Join(t.TempDir(), "s")}
	held, err := net.ListenUnix(addr.Net, addr)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	taken, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()

	for port, want := range map[uint16]error{0: nil, taken.LocalAddr().(*net.UDPAddr).AddrPort().Port(): unix.EADDRINUSE} {
		passed, err := held.File()
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		err = Run(ctx, Config{Interface: "127.0.0.1", Port: port, Listener: passed, Report: func(*manager.Manager) { stop() }})
		stop()
		if !errors.Is(err, want) {
			t.Fatalf("on port %d the manager ends with %v, want %v", port, err, want)
		}
		conn, err := net.DialUnix(addr.Net, nil, addr)
		if err != nil {
			t.Fatalf("after the manager on port %d: %v", port, err)
		}
		conn.Close()
	}
}
