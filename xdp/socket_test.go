package xdp_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

// child is set in the environment of a process that a test has started.
const child = "XDP_TEST_CHILD"

func startChild(t *testing.T, h *lab.Host) (wait func() string) {
	var out bytes.Buffer
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env = append(os.Environ(), child+"=1", "IFACE="+h.Interface)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := h.Start(cmd); err != nil {
		t.Fatal(err)
	}
	return func() string {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v: %s", err, &out)
		}
		return out.String()
	}
}

func open(h *lab.Host, cfg xdp.Config) (s *xdp.Socket, err error) {
	err = h.Do(func() error {
		nic, err := net.InterfaceByName(h.Interface)
		if err == nil {
			cfg.Interface = nic.Index
			s, err = xdp.Open(cfg)
		}
		return err
	})
	return s, err
}

func mustOpen(t *testing.T, h *lab.Host, cfg xdp.Config) *xdp.Socket {
	t.Helper()
	s, err := open(h, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestExampleOnTwoHosts(t *testing.T) {
	if os.Getenv(child) != "" {
		Example()
		return
	}
	hosts := labtest.New(t, lab.Config{}).Hosts
	for i, wait := range []func() string{startChild(t, hosts[0]), startChild(t, hosts[1])} {
		if got, want := wait(), fmt.Sprintf("hello from %v\n", hosts[1-i].MAC); !strings.HasPrefix(got, want) {
			t.Errorf("host %d printed %q, want %q", i, got, want)
		}
	}
}

func TestCopyModeGivesItsReasonAndReopensAtOnce(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	for forced, want := range map[bool]string{false: unix.EOPNOTSUPP.Error(), true: "asked for"} {
		for range 3 {
			s := mustOpen(t, h, xdp.Config{ForceCopy: forced})
			if on, why := s.ZeroCopy(); on || !strings.Contains(why, want) {
				t.Errorf("zero-copy is %v because %q, want a reason with %q", on, why, want)
			}
			if err := s.Close(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestQueueTakenOrAbsent(t *testing.T) {
	h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
	mustOpen(t, h, xdp.Config{Queue: 1})
	for queue, want := range map[int]error{1: unix.EBUSY, 2: unix.EINVAL, -1: unix.EINVAL} {
		if _, err := open(h, xdp.Config{Queue: queue}); !errors.Is(err, want) {
			t.Errorf("queue %d: got %v, want %v", queue, err, want)
		}
	}
}

func TestNoCarrierCountsDrops(t *testing.T) {
	hosts := labtest.New(t, lab.Config{}).Hosts
	s := mustOpen(t, hosts[0], xdp.Config{})
	if err := hosts[1].SetLink(false); err != nil {
		t.Fatal(err)
	}
	const total = 3 * xdp.SendFrames
	for i := range total {
		f, _ := s.Alloc()
		if err := s.Send(f, 100); err != nil {
			t.Fatalf("frame %d: %v", i, err)
		}
		if i%64 == 63 {
			s.Flush()
		}
	}
	if stats, err := s.Stats(); err != nil || stats != (xdp.Stats{Sent: total, SendDropped: total}) {
		t.Errorf("the counters are %+v, %v", stats, err)
	}
}

func TestClosedSocketIsHarmless(t *testing.T) {
	s := mustOpen(t, labtest.New(t, lab.Config{}).Hosts[0], xdp.Config{})
	f, _ := s.Alloc()
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	s.Release(f)
	if _, ok := s.Alloc(); ok || s.Bytes(f) != nil || s.Flush() || s.Receive(make([]xdp.Frame, 1)) != 0 {
		t.Error("a closed socket still has frames")
	}
	for i, err := range []error{s.Send(f, 60), s.Wait(time.Hour), s.Check(), s.Close()} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}

func TestMissingPrivileges(t *testing.T) {
	if os.Getenv(child) == "" {
		startChild(t, labtest.New(t, lab.Config{}).Hosts[0])()
		return
	}
	runtime.LockOSThread() // capabilities are a thread's
	if err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		capabilities uint32
		cause        error
		remedy       string
	}{
		{1 << unix.CAP_NET_RAW, unix.ENOBUFS, "ulimit -l"},
		{0, os.ErrPermission, "CAP_NET_RAW"},
	} {
		sets := [2]unix.CapUserData{{Effective: test.capabilities, Permitted: test.capabilities}}
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
			t.Fatal(err)
		}
		if _, err := xdp.Open(xdp.Config{Interface: 1}); !errors.Is(err, test.cause) || !strings.Contains(err.Error(), test.remedy) {
			t.Errorf("got %v, want %v and a mention of %s", err, test.cause, test.remedy)
		}
	}
}
