package cluster

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/doctor"
)

func TestEveryPairMeetsOnce(t *testing.T) {
	for hosts := 2; hosts <= 65; hosts++ {
		met := map[[2]int]bool{}
		for round := range rounds(hosts) {
			for host := range hosts {
				other := partner(host, round, hosts)
				if other < 0 {
					continue
				}
				if partner(other, round, hosts) != host || met[[2]int{host, other}] {
					t.Fatalf("of %d hosts, %d meets %d in round %d again or alone", hosts, host, other, round)
				}
				met[[2]int{host, other}] = true
			}
		}
		if len(met) != hosts*(hosts-1) {
			t.Fatalf("%d hosts have %d meetings", hosts, len(met)/2)
		}
	}
}

func TestReportOn64HostsIsShort(t *testing.T) {
	hosts := make([]Host, 64)
	views := make([][]view, 64)
	for a := range hosts {
		hosts[a] = Host{Name: fmt.Sprint("n", a), Interface: "eth1", MTU: 1500, Addr: netip.MustParseAddrPort("10.0.0.1:7400"),
			Device: xnic.DeviceXDP}
		for b := range hosts {
			v := view{Reached: true, Sent: true, Received: true, RoundTrip: 8 * time.Microsecond, Agreed: 1472, Payload: 1472}
			switch {
			case a == 7 || b == 7:
				v = view{SpareReached: true}
			case a == 20 && b == 30:
				v.Payload = 1372
			case a == 40 && b == 41:
				v.Received = false
			}
			views[a] = append(views[a], v)
		}
	}
	r := judge(hosts, pairUp(views), 7400)
	text := r.String()
	for _, want := range []string{
		"broken: between n7 and every other host: UDP port 7400 is blocked",
		"degraded: between n20 and n30: the path has MTU 1400",
		"advice: between n40 and n41: packets miss",
		"xdp>udp",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q", want)
		}
	}
	t.Log(text)
	if r.Level != doctor.Broken || len(r.Findings) != 3 || strings.Count(text, "\n") > 20 {
		t.Error("want three findings in at most 20 lines")
	}
}

func TestARouteByAnotherNICIsToldOnce(t *testing.T) {
	hosts := []Host{
		{Name: "a", Interface: "eth1", Addr: netip.MustParseAddrPort("10.0.0.1:1")},
		{Name: "b", Interface: "eth1", Addr: netip.MustParseAddrPort("10.1.0.1:1"), LeavesBy: "eth2"},
	}
	r := judge(hosts, pairUp([][]view{{{}, {Reached: true, LeavesBy: "eth0"}}, {{Reached: true, LeavesBy: "eth2"}, {}}}), 0)
	if len(r.Findings) != 1 || !strings.HasPrefix(r.Findings[0].Problem, "on a: the route to other hosts leaves by eth0") {
		t.Errorf("the findings are %+v", r.Findings)
	}
}
