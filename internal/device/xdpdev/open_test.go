package xdpdev

import (
	"errors"
	"net/netip"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/xdp"
)

// addInterface gives a host one more interface, and returns its address.
func addInterface(t *testing.T, h *lab.Host, link netlink.Link) netip.AddrPort {
	labtest.Do(t, h, func() error {
		addr, err := netlink.ParseAddr("192.0.2.1/24")
		return errors.Join(err, netlink.LinkAdd(link), netlink.AddrAdd(link, addr), netlink.LinkSetUp(link))
	})
	return netip.MustParseAddrPort("192.0.2.1:0")
}

func TestAttachModes(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	veth := netip.AddrPortFrom(h.Addr, 0)
	bridge := addInterface(t, h, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}})
	for _, test := range []struct {
		cfg         Config
		attach, why string
	}{
		{Config{Addr: veth}, "generic", "segmentation offload"},
		{Config{Addr: veth, Attach: Generic}, "generic", "asked for"},
		{Config{Addr: veth, Attach: Native}, "native", "refused zero-copy"},
		{Config{Addr: veth, Attach: Native, ForceCopy: true}, "native", "asked for"},
		{Config{Addr: bridge}, "generic", "br0 is a bridge"},
	} {
		d, err := openOn(h, test.cfg)
		if err != nil {
			t.Fatal(err)
		}
		if info := d.Info(); info.Attach != test.attach || info.ZeroCopy || !strings.Contains(info.WhyCopyMode, test.why) {
			t.Errorf("%+v gives %+v", test.cfg, info)
		}
		d.Close()
	}
	if _, err := openOn(h, Config{Addr: bridge, Attach: Native}); err == nil {
		t.Error("a mode asked for by name fell back to another")
	}
}

func TestPlanNamesTheModeThatOpenUses(t *testing.T) {
	for attach, want := range map[Attach]string{Auto: "generic", Native: "native"} {
		h := labtest.New(t, lab.Config{Queues: 2}).Hosts[0]
		var plan Placement
		labtest.Do(t, h, func() (err error) {
			plan, err = Plan(Config{Addr: netip.AddrPortFrom(h.Addr, 0), Attach: attach})
			return err
		})
		if got := open(t, h, attach).Info(); plan.Queues() != got.Queues || string(plan.Modes[0]) != want || got.Attach != want {
			t.Errorf("with %s the plan is %+v and the device %+v, want %s", attach, plan, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	taken := open(t, h, Auto).Info().Addr
	labtest.Do(t, h, func() error {
		addr, err := netlink.ParseAddr("192.0.2.1/32")
		return errors.Join(err, netlink.AddrAdd(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}, addr))
	})
	for _, test := range []struct {
		addr   string
		cause  error
		reason string
	}{
		{"127.0.0.1:0", errors.ErrUnsupported, "loopback"},
		{"192.0.2.1:0", errors.ErrUnsupported, "Ethernet"},
		{"192.0.2.2:0", unix.EADDRNOTAVAIL, "no interface"},
		{taken.String(), unix.EADDRINUSE, "another port"},
		{taken.Addr().String() + ":0", ErrNoQueue, h.Interface},
	} {
		_, err := openOn(h, Config{Addr: netip.MustParseAddrPort(test.addr)})
		if !errors.Is(err, test.cause) || !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%s: got %v, want %v and a mention of %q", test.addr, err, test.cause, test.reason)
		}
	}
}

// holdings is what a device could leave behind.
type holdings struct {
	descriptors, rings int
	attached           bool
}

func holdingsOf(t *testing.T, e *end) (h holdings) {
	descriptors, dirErr := os.ReadDir("/proc/self/fd")
	mappings, mapsErr := os.ReadFile("/proc/self/maps")
	if err := errors.Join(dirErr, mapsErr); err != nil {
		t.Fatal(err)
	}
	e.changeLink(t, func(link netlink.Link) error {
		h = holdings{len(descriptors), strings.Count(string(mappings), "socket:"), link.Attrs().Xdp.Attached}
		return nil
	})
	return h
}

func TestNothingIsLeftBehind(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would hide a leak
	h := labtest.New(t, lab.Config{}).Hosts[0]
	first := open(t, h, Auto)
	first.Close()
	before := holdingsOf(t, first)
	for _, attach := range []Attach{Native, Generic} {
		e := open(t, h, attach)
		if during := holdingsOf(t, e); !during.attached || during.rings != before.rings+4 {
			t.Fatalf("an open device holds %+v", during)
		}
		if err := e.Close(); err != nil || holdingsOf(t, e) != before {
			t.Errorf("Close (%v) leaves %+v, want %+v", err, holdingsOf(t, e), before)
		}
	}

	// Holding the queue makes Open fail at its last step.
	var foreign *xdp.Socket
	labtest.Do(t, h, func() (err error) {
		foreign, err = xdp.Open(xdp.Config{Interface: first.nic().host.port.Index})
		return err
	})
	_, err := openOn(h, Config{Addr: first.Info().Addr})
	foreign.Close()
	if after := holdingsOf(t, first); !errors.Is(err, ErrNoQueue) || after != before {
		t.Errorf("a failed Open (%v) leaves %+v, want %+v", err, after, before)
	}
}

func TestClosedDeviceIsHarmless(t *testing.T) {
	a, b := pair(t)
	a.path.Reserve(a.frames[:], 1)
	before := a.Stats()
	a.Close()
	a.send("LATE")
	a.OpenPath(device.PathOptions{To: b.Info().Addr})
	if a.Err() == nil || len(a.receive()) != 0 || a.Stats().XDPSent != before.XDPSent || a.Close() != nil {
		t.Errorf("after Close the error is %v, and the counters %+v, want %+v", a.Err(), a.Stats(), before)
	}
}

func TestAFullBridgeIsNotSentToEthtool(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	cfg := Config{Addr: addInterface(t, h, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}})}
	first, err := openOn(h, cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if _, err := openOn(h, cfg); !errors.Is(err, ErrNoQueue) || !strings.Contains(err.Error(), "address on a NIC") {
		t.Errorf("got %v", err)
	}
}
