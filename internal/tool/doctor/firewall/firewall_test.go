package firewall

import (
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func shell(t *testing.T, h *lab.Host, script string) {
	t.Helper()
	var said strings.Builder
	cmd := exec.Command("sh", "-c", script)
	cmd.Stderr = &said
	if err := h.Run(cmd); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &said)
	}
}

// arrives asks the kernel itself. It waits long only for a datagram that is expected.
func arrives(t *testing.T, from, to *lab.Host, port uint16, expected bool) bool {
	addr := net.UDPAddrFromAddrPort(netip.AddrPortFrom(to.Addr, port))
	var in, out *net.UDPConn
	labtest.Do(t, to, func() (err error) { in, err = net.ListenUDP("udp", addr); return err })
	defer in.Close()
	labtest.Do(t, from, func() (err error) { out, err = net.DialUDP("udp", nil, addr); return err })
	defer out.Close()
	wait := 20 * time.Millisecond
	if expected {
		wait = 10 * time.Second
	}
	_, _ = out.Write([]byte{1})
	_ = in.SetReadDeadline(time.Now().Add(wait))
	_, err := in.Read(make([]byte, 1))
	return err == nil
}

func TestCheckAgreesWithTheKernel(t *testing.T) {
	const replies = "ct state established,related accept; iif lo accept; "
	for _, ipv6 := range []bool{false, true} {
		hosts := labtest.New(t, lab.Config{IPv6: ipv6}).Hosts
		peer, h := hosts[0], hosts[1]
		d := Datagram{Interface: h.Interface, From: peer.Addr, To: netip.AddrPortFrom(h.Addr, 40000)}
		check := func() (blocks []Block) {
			labtest.Do(t, h, func() (err error) { blocks, err = Check(d); return err })
			return blocks
		}
		for rules, blocked := range map[string]bool{
			"counter":                               false,
			"tcp dport 23 drop":                     false,
			"policy drop; " + replies + "log":       true,
			replies + "tcp dport 22 accept; reject": true,
			"ct state new meta l4proto udp drop":    true,
			"udp dport 7400 accept; jump deny":      true,
			"udp dport 32768-60999 accept; drop":    false,
			`iifname "eth*" accept; drop`:           false,
			`iifname != "eth0" accept; goto deny`:   true,
			"policy drop; jump empty; accept":       false,
			"policy drop; goto empty; accept":       true,
			"ip saddr 10.78.0.0/15 accept; drop":    true,
		} {
			rules = strings.Replace(rules, "; ", "; meta l4proto ipv6-icmp accept; ", 1)
			shell(t, h, "nft 'flush ruleset; table inet t { chain deny { drop; }; chain empty {}; "+
				"chain c { type filter hook input priority 0; "+rules+"; }; }'")
			blocks := check()
			if len(blocks) > 0 != blocked || arrives(t, peer, h, d.To.Port(), !blocked) == blocked {
				t.Fatalf("%q: found %v, and want it blocked: %v", rules, blocks, blocked)
			}
			if blocked {
				shell(t, h, blocks[0].Remedy(netip.PrefixFrom(h.Addr, 17).Masked()))
				if len(check()) > 0 || !arrives(t, peer, h, d.To.Port(), true) {
					t.Errorf("%q: the remedy does not help", rules)
				}
			}
		}
	}
}

func TestTheRemedyIsInTheWordsOfTheRulesKeeper(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	const deny = " { type filter hook input priority 0; policy drop; }; "
	for table, want := range map[string]string{
		"inet firewalld { chain filter_INPUT" + deny:                   "firewall-cmd ",
		"ip filter { chain INPUT" + deny:                               "iptables -I INPUT -s 10.77.0.0/16 ",
		"ip filter { chain INPUT" + deny + "chain ufw-user-input {}; ": "ufw allow ",
	} {
		shell(t, h, "nft 'flush ruleset; table "+table+"}'")
		var blocks []Block
		labtest.Do(t, h, func() (err error) {
			blocks, err = Check(Datagram{From: h.Addr.Next(), To: netip.AddrPortFrom(h.Addr, 40000)})
			return err
		})
		if len(blocks) != 1 || !strings.HasPrefix(blocks[0].Remedy(netip.MustParsePrefix("10.77.0.0/16")), want) {
			t.Errorf("%s: found %v, want %q", table, blocks, want)
		}
	}
}
