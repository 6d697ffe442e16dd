package shm

import (
	"errors"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

// as calls f on a thread of another user's, which ends with it.
func as(t *testing.T, uid uintptr, f func()) {
	labtest.NeedRoot(t)
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uid, uid, 0); errno != 0 {
			t.Error(errno)
			return
		}
		f()
		_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0) // the main thread would outlive us
	}()
	<-done
}

func TestAnotherUserCannotAttachEvenWithTheKey(t *testing.T) {
	hub, err := NewHub()
	check(t, err)
	defer hub.Close()
	admitted := 0
	pid := os.Getpid()
	c, err := NewConnector(hub, Config{
		Addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(pid >> 16)}), uint16(pid)), // it only names a socket
		Keys: []link.Key{{}}, MaxRecord: minRecord, Channels: new(stream.Set),
		Accept: func(netip.AddrPort, wire.KeyID, channel.Channel) channel.Handler {
			admitted++
			return nil
		},
	})
	check(t, err)
	defer c.Close()
	memory, err := NewMemory()
	check(t, err)
	defer unix.Close(memory)
	for uid, want := range []int{1, 0} {
		var socket int
		as(t, uintptr(uid), func() { socket, err = Connect(socketName(c.config.Addr)) })
		check(t, err)
		message := c.config.seal(hello{from: netip.MustParseAddrPort("192.0.2.1:1"), maxRecord: minRecord})
		check(t, Send(socket, message, memory))
		admitted = 0
		err = unix.EAGAIN
		for start := time.Now(); errors.Is(err, unix.EAGAIN) && time.Since(start) < time.Minute; {
			hub.Disarm()
			hub.Poll(0)
			_, _, err = Receive(socket, make([]byte, maxHello))
		}
		unix.Close(socket)
		if admitted != want || !errors.Is(err, ErrHungUp) {
			t.Errorf("user %d was admitted %d times, and read %v", uid, admitted, err)
		}
	}
}
