package xdp_test

import (
	"errors"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

const rawEtherType = 0x88b5

// steeredPair returns a sender, and a receiver beside a native program.
func steeredPair(t *testing.T, cfg xdp.Config) (sender, receiver *xdp.Socket) {
	hosts := labtest.New(t, lab.Config{MTU: 3000}).Hosts
	sender, receiver = mustOpen(t, hosts[0], cfg), mustOpen(t, hosts[1], cfg)
	labtest.Do(t, hosts[1], func() error {
		nic, err := net.InterfaceByName(hosts[1].Interface)
		if err != nil {
			return err
		}
		program, err := bpf.Attach(nic.Index, bpf.Native)
		if err != nil {
			return err
		}
		t.Cleanup(func() { program.Close() })
		return program.Steer(bpf.EtherType(rawEtherType), bpf.Target{FD: receiver.FD(), MaxFrame: cfg.MaxFrame})
	})
	return sender, receiver
}

// relay sends one frame, and returns it as it was received.
func relay(t *testing.T, sender, receiver *xdp.Socket, size int, mark byte) xdp.Frame {
	t.Helper()
	sendMarked(t, sender, size, mark)
	var got [1]xdp.Frame
	for deadline := time.Now().Add(10 * time.Second); receiver.Receive(got[:]) == 0; receiver.Spin(10) {
		if time.Now().After(deadline) {
			t.Fatal("the frame never came")
		}
	}
	if data := receiver.Bytes(got[0]); len(data) != size || data[size-1] != mark {
		t.Fatalf("got %d bytes, want %d that end in %d", len(data), size, mark)
	}
	return got[0]
}

func sendMarked(t *testing.T, s *xdp.Socket, size int, mark byte) {
	f, _ := s.Alloc()
	data := s.Bytes(f)
	data[12], data[13], data[size-1] = rawEtherType>>8, rawEtherType&0xff, mark
	if err := s.Send(f, size); err != nil {
		t.Fatal(err)
	}
	s.Flush()
}

func TestEveryChunkHoldsMaxFrame(t *testing.T) {
	for maxFrame, buffer := range map[int]int{1792: 2048, 1793: 4096} {
		sender, receiver := steeredPair(t, xdp.Config{MaxFrame: maxFrame})
		if f, _ := sender.Alloc(); len(sender.Bytes(f)) != buffer || sender.Send(f, buffer+1) == nil {
			t.Errorf("MaxFrame %d: a buffer has %d bytes, or more can be sent", maxFrame, len(sender.Bytes(f)))
		}
		for i := range 2 * xdp.ReceiveFrames {
			receiver.Release(relay(t, sender, receiver, maxFrame, byte(i)))
		}
		if stats, err := receiver.Stats(); err != nil || stats != (xdp.Stats{Received: 2 * xdp.ReceiveFrames}) {
			t.Errorf("the counters are %+v, %v", stats, err)
		}
	}
}

func TestAnEmptyFillRingIsCounted(t *testing.T) {
	sender, receiver := steeredPair(t, xdp.Config{MaxFrame: 100})
	for range xdp.ReceiveFrames {
		relay(t, sender, receiver, 100, 0)
	}
	sendMarked(t, sender, 100, 0)
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		stats, err := receiver.Stats()
		if stats.FillRingEmpty > 0 && stats.ReceiveDropped == 1 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the counters are %+v, %v", stats, err)
		}
	}
}

func TestBusyPollingSaysWhetherItIsInEffect(t *testing.T) {
	sender, receiver := steeredPair(t, xdp.Config{MaxFrame: 100, BusyPoll: true})
	relay(t, sender, receiver, 100, 1)
	preferred, err := unix.GetsockoptInt(receiver.FD(), unix.SOL_SOCKET, unix.SO_PREFER_BUSY_POLL)
	id, idErr := unix.GetsockoptInt(receiver.FD(), unix.SOL_SOCKET, unix.SO_INCOMING_NAPI_ID)
	on, why := receiver.BusyPoll()
	if err := errors.Join(err, idErr); err != nil || preferred != 1 || on != (id != 0) || on != (why == "") {
		t.Errorf("it is %v because %q, with preference %d and NAPI id %d, %v", on, why, preferred, id, err)
	}
	relay(t, sender, receiver, 100, 2)
	sender, _ = steeredPair(t, xdp.Config{MaxFrame: 100})
	if on, why := sender.BusyPoll(); on || !strings.Contains(why, "not asked for") {
		t.Errorf("by default it is %v because %q", on, why)
	}
}

func TestLockedMemory(t *testing.T) {
	if os.Getenv(child) == "" {
		h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
		mustOpen(t, h, xdp.Config{})
		startChild(t, h)()
		return
	}
	nic, err := net.InterfaceByName(os.Getenv("IFACE"))
	if err != nil {
		t.Fatal(err)
	}
	runtime.LockOSThread() // capabilities are a thread's
	sets := [2]unix.CapUserData{{Effective: 1 << unix.CAP_NET_RAW, Permitted: 1 << unix.CAP_NET_RAW}}
	if err := errors.Join(
		unix.Setresuid(60000+os.Getpid(), -1, -1), // the limit is shared by a user's processes
		unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 8 << 20, Max: 8 << 20}),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]),
	); err != nil {
		t.Fatal(err)
	}
	if _, err := xdp.Open(xdp.Config{Interface: nic.Index, NoWait: true}); !errors.Is(err, unix.EBUSY) {
		t.Errorf("got %v, want the taken queue found out with no UMEM, which is over the limit", err)
	}
	if _, err := xdp.Open(xdp.Config{Interface: nic.Index, Queue: 1, NoWait: true, MaxFrame: 1514}); err != nil {
		t.Errorf("small frames do not fit the usual limit: %v", err)
	}
}
