package xnic

import (
	"net/netip"
	"strings"
	"testing"
)

func TestOpenTakesTheAddressOfANameThatTheHostHas(t *testing.T) {
	foreign, own := netip.MustParseAddrPort("203.0.113.77:0"), netip.MustParseAddrPort("127.0.0.1:0")
	o, err := openDeviceAmong(&Config{Device: DeviceUDP}, []netip.AddrPort{foreign, own})
	if err != nil {
		t.Fatal(err)
	}
	defer o.close()
	if !strings.HasPrefix(o.info.Addr, "127.0.0.1:") {
		t.Errorf("it has opened %s", o.info.Addr)
	}
}
