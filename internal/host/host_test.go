package host

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/internal/device/devices"
)

func TestOpenTakesTheAddressOfANameThatTheHostHas(t *testing.T) {
	foreign := netip.MustParseAddrPort("203.0.113.77:0")
	own := netip.MustParseAddrPort("127.0.0.1:0")
	r, err := Open(Config{Device: devices.Config{Kind: devices.UDP}}, []netip.AddrPort{foreign, own})
	if err != nil {
		t.Fatal(err)
	}
	if addr := r.Device.Info().Addr; addr.Addr() != own.Addr() {
		t.Errorf("it has opened %v", addr)
	}
	if err := r.Close(); err != nil {
		t.Error(err)
	}
}
