package bpf

import (
	"errors"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

// A host has two queues, and the program attached in generic mode.
type host struct {
	*lab.Host
	index   int
	program *Program
}

func newHost(t *testing.T) *host {
	h := &host{Host: labtest.New(t, lab.Config{Queues: 2, MTU: 9000}).Hosts[0]}
	h.index = h.attrs(t).Index
	labtest.Do(t, h.Host, func() (err error) { h.program, err = Attach(h.index, Generic); return err })
	t.Cleanup(func() { h.program.Close() })
	return h
}

func (h *host) attrs(t *testing.T) *netlink.LinkAttrs {
	var link netlink.Link
	labtest.Do(t, h.Host, func() (err error) { link, err = netlink.LinkByName(h.Interface); return err })
	return link.Attrs()
}

func (h *host) steer(t *testing.T, flow Flow, queue int) (s *xdp.Socket) {
	labtest.Do(t, h.Host, func() (err error) {
		s, err = xdp.Open(xdp.Config{Interface: h.index, Queue: queue, ForceCopy: true, MaxFrame: maxFrame})
		return err
	})
	t.Cleanup(func() { s.Close() })
	if err := h.program.Steer(flow, Target{FD: s.FD(), Queue: queue, MaxFrame: maxFrame}); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAttachNeverReplaces(t *testing.T) {
	h := newHost(t)
	first := h.attrs(t).Xdp.ProgId
	for _, mode := range []Mode{Native, Generic} {
		if err := h.Do(func() error { _, err := Attach(h.index, mode); return err }); !errors.Is(err, ErrOccupied) {
			t.Errorf("%s: got %v, want %v", mode, err, ErrOccupied)
		}
	}
	if now := h.attrs(t).Xdp.ProgId; first == 0 || now != first {
		t.Errorf("program %d became %d", first, now)
	}
}

// A program that does not take fragments could not attach natively at this MTU.
func TestCloseDetachesAndNativeTakesJumboFrames(t *testing.T) {
	const inDriver = 1 // XDP_ATTACHED_DRV
	h := newHost(t)
	if err := h.program.Close(); err != nil || h.attrs(t).Xdp.Attached {
		t.Fatalf("the program stays attached: %v", err)
	}
	labtest.Do(t, h.Host, func() (err error) { h.program, err = Attach(h.index, Native); return err })
	if mode := h.attrs(t).Xdp.AttachMode; mode != inDriver {
		t.Errorf("the kernel reports attach mode %d", mode)
	}
}

func TestSteerRefusesBadInput(t *testing.T) {
	h := newHost(t)
	good := Target{FD: h.steer(t, UDP(ours), 0).FD(), MaxFrame: maxFrame}
	for name, err := range map[string]error{
		"zero flow":    h.program.Steer(Flow{}, good),
		"no address":   h.program.Steer(UDP(netip.AddrPortFrom(netip.Addr{}, 1)), good),
		"far VLAN":     h.program.Steer(UDP(ours), Target{FD: good.FD, MaxFrame: maxFrame, VLAN: 4095}),
		"short MAC":    h.program.Steer(UDP(ours), Target{FD: good.FD, MaxFrame: maxFrame, MAC: []byte{2}}),
		"port 0":       h.program.Steer(UDP(netip.AddrPortFrom(ours.Addr(), 0)), good),
		"ARP":          h.program.Steer(EtherType(unix.ETH_P_ARP), good),
		"far queue":    h.program.Steer(UDP(ours), Target{FD: good.FD, Queue: 1 << 20, MaxFrame: maxFrame}),
		"no MaxFrame":  h.program.Steer(UDP(ours), Target{FD: good.FD}),
		"not a socket": h.program.Steer(EtherType(0x88b5), Target{FD: -1, MaxFrame: maxFrame}),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if got := verdict(t, h.program, craft(t, unchanged)); got != redirect {
		t.Errorf("afterwards, the verdict on our own datagram is %d", got)
	}
}

func TestMissingPrivileges(t *testing.T) {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its lost capabilities
		var none [2]unix.CapUserData
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
		if err == nil {
			_, err = Attach(-1, Generic)
		}
		result <- err
	}()
	if err := <-result; !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "CAP_BPF") {
		t.Errorf("got %v, want a permission error with the remedy", err)
	}
}
