package main

import (
	"encoding/json"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/doctor"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// mendAbout runs the command of the finding that has these words, and fails if there is none.
func mendAbout(t *testing.T, h *lab.Host, v doctor.Verdict, words string) {
	t.Helper()
	for _, f := range v.Findings {
		if strings.Contains(f.Problem, words) {
			output(t, exec.Command("sh", "-c", strings.ReplaceAll(f.Command, "sudo ", "")), h.Run)
			return
		}
	}
	t.Fatalf("no finding says %q: %+v", words, v.Findings)
}

func TestDoctorNamesARouteByAnotherNIC(t *testing.T) {
	l := labtest.New(t, lab.Config{Bridge: true})
	h := l.Hosts[0]
	check(t, l.AddInterface(h, "eth1"))
	check(t, h.AddAddr("eth1", netip.MustParsePrefix("10.77.9.1/16")))
	check(t, h.Sysctl("ipv4/conf/all/arp_ignore=0", "ipv4/conf/eth0/arp_ignore=0"))
	second := func() doctor.Verdict {
		var r doctor.Report
		check(t, json.Unmarshal(verdict(t, command(t, "doctor", "--json", "eth1"), h.Run, 0), &r))
		return r.Interfaces[0]
	}
	v := second()
	mendAbout(t, h, v, "leaves by eth0, not eth1")
	mendAbout(t, h, v, "also answers ARP")
	if n := second().Network; n.LeavesBy != "" || n.AnswersARP != "" {
		t.Errorf("after the remedies: %+v", n)
	}
}

func TestDoctorNamesAFirewall(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	output(t, exec.Command("nft", "table ip f { chain c { type filter hook input priority 0; policy drop; }; }"), h.Run)
	mendAbout(t, h, examine(t, h, 0), "the firewall (chain c of table ip f)")
	if n := examine(t, h, 0).Network; len(n.Blocks) > 0 || n.FirewallError != "" {
		t.Errorf("after the remedy: %+v", n)
	}
}
