//go:build linux && !portable

package apitest

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// openOn returns the address that an endpoint takes on a host.
func openOn(h *lab.Host, addr, choice string) (netip.AddrPort, error) {
	info, err := openOnce(h, xnic.Config{Addr: addr, Interface: choice, Key: testKey, Device: xnic.DeviceUDP})
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.ParseAddrPort(info.Addr)
}

func TestOpenHonoursInterface(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	addNetwork(t, h, "second", "192.168.5.1/24")
	for _, c := range []struct{ addr, choice, want string }{
		{":7400", "second", "192.168.5.1:7400"},
		{":7400", "192.168.0.0/16", "192.168.5.1:7400"},
		{"0.0.0.0:7400", "eth0", h.Addr.String() + ":7400"},
		{"192.168.5.1:7400", "second", "192.168.5.1:7400"},
		{"192.168.5.1:7400", "192.168.5.0/24", "192.168.5.1:7400"},
		{":7400", "missing, second,eth0", "192.168.5.1:7400"},
		{"192.168.5.1:7400", "eth0,second", "192.168.5.1:7400"},
		{":7400", "lo", "127.0.0.1:7400"},
		{"127.0.0.2:7400", "lo", "127.0.0.2:7400"},
	} {
		got, err := openOn(h, c.addr, c.choice)
		check(t, err)
		wantEqual(t, c.addr+" on "+c.choice, got.String(), c.want)
	}
	for _, c := range []struct{ addr, choice string }{
		{":7400", "missing"}, {":7400", "172.16.0.0/12"}, {"[::]:7400", "192.168.5.0/24"},
		{"192.168.5.1:7400", "eth0"}, {"192.168.5.1:7400", "10.0.0.0/8"},
	} {
		err := errorOf(openOn(h, c.addr, c.choice))
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "Interface", c.addr, c.choice)
	}
}

// A host's environment may set the variable for its jobs and its node manager.
func TestOpenIgnoresTheInterfaceVariable(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	t.Setenv("XNIC_IFACE", "eth0")
	got, err := openOn(h, "", "")
	check(t, err)
	wantEqual(t, "whether the address is a wildcard", got.Addr().IsUnspecified(), true)
	check(t, errorOf(openOn(h, "127.0.0.1:0", "")))
}

func TestJoinReadsTheInterfaceVariable(t *testing.T) {
	outsideTable(t, "it is about the choice of an address", func(t *T) {
		t.Setenv("XNIC_IFACE", "missing")
		_, errs := labJob(t, labtest.New(t, lab.Config{}), xnic.Config{}, 0, 1)
		wantMention(t, errs[0], "XNIC_IFACE", "no interface")
	})
}
