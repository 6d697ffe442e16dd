//go:build linux && !portable

package apitest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/node/service"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// countDSCP counts the datagrams that reach a host's kernel. It returns a check that there
// were some, and that all had this DSCP.
func countDSCP(t *T, h *lab.Host, dscp int) (verify func()) {
	family := "ip"
	if h.Addr.Is6() {
		family = "ip6"
	}
	nft := func(command string) string {
		var out strings.Builder
		cmd := exec.Command("nft", command)
		cmd.Stdout = &out
		check(t, h.Run(cmd))
		return out.String()
	}
	nft(fmt.Sprintf(`table %[1]s marks {
		chain marks {
			type filter hook input priority 0
			meta l4proto udp %[1]s dscp %[2]d counter
			meta l4proto udp %[1]s dscp != %[2]d counter
		}
	}`, family, dscp))
	return func() {
		rules := nft("list ruleset")
		counts := regexp.MustCompile(`packets (\d+)`).FindAllStringSubmatch(rules, -1)
		if len(counts) != 2 || counts[0][1] == "0" || counts[1][1] != "0" {
			t.Errorf("want datagrams with DSCP %d and no others:\n%s", dscp, rules)
		}
	}
}

func openOnHost(t *T, h *lab.Host, config xnic.Config) *end {
	config.Addr = netip.AddrPortFrom(h.Addr, 0).String()
	return asConfigured(h).open(t, config)
}

// wantDSCPOnTheWire has an endpoint dial one on another host and send it messages of every class.
func wantDSCPOnTheWire(t *T, a *end, far *lab.Host, dscp int) {
	verify := countDSCP(t, far, dscp)
	b := openOnHost(t, far, overUDP)
	a.peer = a.connect(b.Addr())
	b.peer = b.connect(a.Addr())
	for _, size := range a.classSizes() {
		transfer(a, b, size)
	}
	check(t, a.Close())
	verify()
}

// serveNode runs what xnic node does on a host, and returns its socket.
func serveNode(t *T, h *lab.Host) (socket string) {
	socket = "@xnic/test/" + rand.Text()
	serving, announce := context.WithCancel(t.Context())
	config := service.Config{Interface: h.Interface, Socket: socket, Report: func(*manager.Manager) { announce() }}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer announce()
		if err := h.Do(func() error { return service.Run(ctx, config) }); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	<-serving.Done()
	return socket
}

func TestTheDSCPReachesTheWire(t *testing.T) {
	outsideTable(t, "it needs hosts of its own", func(t *T) {
		for name, c := range map[string]struct {
			variable string
			config   xnic.Config
			ipv6     bool
			want     int
		}{
			"Default":      {config: overUDP},
			"UDP":          {variable: "ef", config: overUDP, want: 46},
			"UDPOverIPv6":  {variable: "CS3", config: overUDP, ipv6: true, want: 24},
			"XDP":          {variable: "AF41", config: xnic.Config{Device: xnic.DeviceXDP}, want: 34},
			"XDPOverIPv6":  {variable: "63", config: xnic.Config{Device: xnic.DeviceXDP}, ipv6: true, want: 63},
			"FieldIsFirst": {variable: "EF", config: xnic.Config{Device: xnic.DeviceUDP, DSCP: 5}, want: 5},
		} {
			t.Run(name, func(t *T) {
				t.Setenv("XNIC_DSCP", c.variable)
				hosts := labtest.New(t, lab.Config{IPv6: c.ipv6}).Hosts
				a := openOnHost(t, hosts[0], c.config)
				wantDSCPOnTheWire(t, a, hosts[1], c.want)
				if s := a.Stats().Device; c.config.Device == xnic.DeviceXDP && (s.XDPSent == 0 || s.KernelSent == 0) {
					t.Errorf("AF_XDP and the kernel should both have sent some: %+v", s)
				}
			})
		}
	})
}

func TestAManagerSendsWithItsOwnDSCP(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		hosts := labtest.New(t, lab.Config{}).Hosts
		t.Setenv("XNIC_DSCP", "AF31")
		socket := serveNode(t, hosts[0])
		t.Setenv("XNIC_DSCP", "")
		client := func(device xnic.Device, dscp int) xnic.Config {
			return xnic.Config{Addr: hosts[0].Addr.String() + ":0", Key: testKey, Device: device, NodeSocket: socket, DSCP: dscp}
		}
		wantDSCPOnTheWire(t, openOnHost(t, hosts[0], client(xnic.DeviceNode, 0)), hosts[1], 26)

		check(t, errorOf(openOnce(hosts[0], client(xnic.DeviceNode, 26))))
		wantMention(t, errorOf(openOnce(hosts[0], client(xnic.DeviceNode, 46))), "DSCP 26", "46", "XNIC_DSCP")
		info, err := openOnce(hosts[0], client(xnic.DeviceAuto, 46))
		check(t, err)
		if info.Device != xnic.DeviceUDP || !strings.Contains(info.Reason, "DSCP 26") {
			t.Errorf("Info is %+v; want UDP, because of the manager's DSCP", info)
		}
	})
}

func TestABadDSCPIsExplained(t *testing.T) {
	for text, remedy := range map[string]string{
		"-1": "0 to 63", "64": "0 to 63", "4.5": "0 to 63", "1000": "0 to 63",
		"AF44": "AF11 to AF43", "CS8": "CS0 to CS7", "fast": "EF", "0xb8": "its DSCP is 46",
	} {
		t.Setenv("XNIC_DSCP", text)
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "XNIC_DSCP", text, remedy)
		wantMention(t, service.Run(t.Context(), service.Config{Socket: "@xnic/test/" + rand.Text()}), "XNIC_DSCP", remedy)
	}
	for _, dscp := range []int{-1, 64, 256} {
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey, DSCP: dscp})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "DSCP", "0 to 63")
	}
}
