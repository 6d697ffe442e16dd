package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/tool/doctor"
	"github.com/xnic-net/xnic/internal/tool/doctor/cluster"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// clusterCommand prepares a check with two ranks on each host.
func clusterCommand(t *testing.T, l *lab.Lab, flags ...string) *exec.Cmd {
	var hosts []string
	for _, h := range l.Hosts {
		hosts = append(hosts, h.Addr.String())
	}
	return command(t, append([]string{
		"run", "-n", fmt.Sprint(2 * len(hosts)), "--hosts", strings.Join(hosts, ","), "--rsh", strings.Join(l.RemoteShell(binary), " "),
		binary, "doctor",
	}, flags...)...)
}

func checkCluster(t *testing.T, cmd *exec.Cmd, status int) *cluster.Report {
	t.Helper()
	var r cluster.Report
	check(t, json.Unmarshal(verdict(t, cmd, (*exec.Cmd).Run, status), &r))
	t.Logf("\n%v", &r)
	return &r
}

// wantTrouble checks all the findings that fail a health check.
func wantTrouble(t *testing.T, r *cluster.Report, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(slices.Clone(r.Findings), func(f doctor.Finding) bool { return f.Level.ExitStatus() == 0 })
	if !slices.EqualFunc(got, want, func(f doctor.Finding, text string) bool { return strings.Contains(f.Problem, text) }) {
		t.Errorf("the findings are %q, want %q", got, want)
	}
}

// wantFastPath checks the pairs among the first hosts.
func wantFastPath(t *testing.T, r *cluster.Report, hosts int) {
	t.Helper()
	fast := cluster.Direction{SentByXDP: true, ReceivedByXDP: true, AgreedPayload: 1472, Payload: 1472}
	found := 0
	for _, p := range r.Pairs {
		if p.B < hosts && p.Reached && p.Out == fast && p.Back == fast && p.Latency > 0 {
			found++
		}
	}
	if want := hosts * (hosts - 1) / 2; found != want {
		t.Errorf("%d pairs are on the fast path, want %d", found, want)
	}
}

func TestDoctorPassesSoundCluster(t *testing.T) {
	for _, config := range []lab.Config{{Hosts: 7}, {Hosts: 3, Queues: 8}} {
		cmd := clusterCommand(t, labtest.New(t, config), "--json")
		if config.Queues > 1 {
			cmd.Env = append(cmd.Env, "XNIC_ATTACH=native")
		}
		r := checkCluster(t, cmd, 0)
		wantFastPath(t, r, config.Hosts)
	}
}

func TestDoctorNamesBlockedPortAndSmallMTU(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 5})
	check(t, l.LimitMTU(l.Hosts[3], 1300))
	check(t, l.BlockPort(l.Hosts[4], 7400))
	r := checkCluster(t, clusterCommand(t, l, "--json", "--port=7400"), 3)
	wantTrouble(t, r,
		l.Hosts[4].Addr.String()+" and every other host: UDP port 7400 is blocked",
		l.Hosts[3].Addr.String()+" and every host that it reaches: the path has MTU 1300")
	wantFastPath(t, r, 3)
}

func TestDoctorNamesHostWhoseFramesAreLost(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 3})
	check(t, l.DropXDPFrames(l.Hosts[2]))
	r := checkCluster(t, clusterCommand(t, l, "--json", "--timeout=10s"), 2)
	wantTrouble(t, r, fmt.Sprintf("on %v: frames sent by AF_XDP do not arrive", l.Hosts[2].Addr))
}

func TestDoctorNamesInterfaceWithSmallMTU(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 3})
	h := l.Hosts[2]
	output(t, exec.Command("ip", "link", "set", h.Interface, "mtu", "1400"), h.Run)
	r := checkCluster(t, clusterCommand(t, l, "--json"), 2)
	wantTrouble(t, r, fmt.Sprintf("on %v: %s has MTU 1400", h.Addr, h.Interface))
}

func TestDoctorNamesHostWithoutUDP(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 3})
	nft := exec.Command("nft", "-f", "-")
	nft.Stdin = strings.NewReader("table inet wall { chain in { type filter hook input priority 0; meta l4proto udp drop; }; }\n")
	output(t, nft, l.Hosts[0].Run)
	cmd := clusterCommand(t, l, "--json", "--port=7400")
	cmd.Env = append(cmd.Env, "XNIC_DEVICE=udp") // AF_XDP would not meet this firewall
	r := checkCluster(t, cmd, 3)
	wantTrouble(t, r, l.Hosts[0].Addr.String()+" and every other host: no UDP gets through", "on every host: the endpoint uses kernel UDP")
	if p := r.Pairs[2]; !p.Reached || p.Out != (cluster.Direction{AgreedPayload: 1472, Payload: 1472}) {
		t.Errorf("the sound pair is %+v", p)
	}
}

func TestDoctorOnOneHostChecksThatHost(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	text := string(verdict(t, command(t, "run", "-n", "2", binary, "doctor"), h.Run, 0))
	if strings.Count(text, "auto picks     xdp") != 1 {
		t.Errorf("want one report on the host, got:\n%s", text)
	}
}

func TestDoctorNamesPortInUse(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 3})
	_, port, _ := strings.Cut(openOn(t, l.Hosts[2]).Addr(), ":")
	r := checkCluster(t, clusterCommand(t, l, "--json", "--port", port), 3)
	wantTrouble(t, r, "in use")
	wantFastPath(t, r, 2)
}
