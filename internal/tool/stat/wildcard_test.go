package stat

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func TestAWildcardIsShownWithItsInterfaces(t *testing.T) {
	hosts := labtest.New(t, lab.Config{}).Hosts
	key := xnic.NewKey()
	var ends [2]*xnic.Endpoint
	for i, h := range hosts {
		labtest.Do(t, h, func() (err error) {
			ends[i], err = xnic.Open(xnic.Config{Key: key, Device: xnic.DeviceAuto})
			return err
		})
		defer ends[i].Close()
	}
	wildcard := netip.MustParseAddrPort(ends[0].Addr())
	dialed := netip.AddrPortFrom(hosts[0].Addr, wildcard.Port())
	if _, err := ends[1].Connect(t.Context(), dialed.String()); err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf("interface eth0 [%v] has xdp, queue 0", hosts[0].Addr)
	observer := Observer{Timeout: time.Minute, Addrs: []netip.AddrPort{dialed}}
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		var s Snapshot
		labtest.Do(t, hosts[0], func() error {
			s = observer.Snapshot()
			return nil
		})
		text := s.Text(Snapshot{})
		if strings.Contains(text, want) && strings.Contains(text, "device    xdp on") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%q is missing from\n%s", want, text)
		}
	}
}

func TestAnAddressSelectsTheEndpointsThatListenOnIt(t *testing.T) {
	for _, c := range []struct {
		endpoint, ip string
		want         bool
	}{
		{"10.0.0.1:7400", "10.0.0.1", true},
		{"10.0.0.1:7400", "10.0.0.2", false},
		{"10.0.0.1:7400", "0.0.0.0", false},
		{"10.0.0.1:7400", "", true},
		{"10.0.0.1:7401", "", false},
		{"0.0.0.0:7400", "", true},
		{"0.0.0.0:7400", "10.0.0.1", true},
		{"0.0.0.0:7400", "fd00::1", false},
		{"[::]:7400", "10.0.0.1", true},
		{"[::]:7400", "fd00::1", true},
		{"", "", false},
	} {
		ip, _ := netip.ParseAddr(c.ip) // The empty text gives no address.
		if got := listensOn(c.endpoint, netip.AddrPortFrom(ip, 7400)); got != c.want {
			t.Errorf("whether %q listens on port 7400 of %q is %v", c.endpoint, c.ip, got)
		}
	}
}
