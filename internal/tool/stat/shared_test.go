package stat

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/xnic-net/xnic"
)

func TestASharedAddressIsShownWithItsMembers(t *testing.T) {
	members, err := xnic.OpenCores(xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey(), Device: xnic.DeviceUDP}, 3)
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range members {
		defer m.Close()
	}
	snapshotOf := func(addr string) Snapshot {
		observer := Observer{Timeout: time.Minute, Addrs: []netip.AddrPort{netip.MustParseAddrPort(addr)}}
		return observer.Snapshot()
	}
	addr := members[0].Addr()
	s := snapshotOf(addr)
	text := s.Text(Snapshot{})
	want := []string{fmt.Sprintf("shared address %s  3 endpoints", addr)}
	for _, m := range members {
		own := m.Info().OwnAddr
		want = append(want, fmt.Sprintf("endpoint %s (shared, by %s)", addr, own), "member    "+own)
		if alone := snapshotOf(own).Entries; len(alone) != 1 || alone[0].Addr != addr {
			t.Errorf("at %s there is %+v", own, alone)
		}
	}
	for _, phrase := range want {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from\n%s", phrase, text)
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(func() []Entry { return s.Entries }))
	families, err := registry.Gather()
	if err != nil || len(families[0].GetMetric()) != len(members) {
		t.Errorf("the members have no series of their own: %v", err)
	}
}
