package apitest

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/hooks"
)

func TestOpenTakesTheAddressOfANameThatTheHostHas(t *testing.T) {
	foreign := netip.MustParseAddrPort("203.0.113.77:0")
	own := netip.MustParseAddrPort("127.0.0.1:0")
	addr, err := hooks.OpenAmong([]netip.AddrPort{foreign, own})
	check(t, err)
	if !strings.HasPrefix(addr, "127.0.0.1:") {
		t.Errorf("it has opened %s", addr)
	}
}
