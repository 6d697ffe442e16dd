package hwtest

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const (
	addrVariable    = "XNIC_HWTEST_ADDR"
	peerVariable    = "XNIC_HWTEST_PEER"
	commandVariable = "XNIC_HWTEST_PEER_COMMAND"
	labPort         = 7400
)

// A host is a place to run agents: a namespace of a lab, or a machine that the user named.
type host struct {
	addr  netip.AddrPort // for its endpoint
	agent []string       // the command that starts an agent
	start func(*exec.Cmd) error
}

func hostsAreNamed() bool {
	return os.Getenv(addrVariable)+os.Getenv(peerVariable)+os.Getenv(commandVariable) != ""
}

// twoHosts returns the machines that the user named, or else a new lab's.
func twoHosts(t *testing.T) (a, b *host) {
	t.Helper()
	if !hostsAreNamed() {
		_, hosts := labHosts(t, lab.Config{})
		return hosts[0], hosts[1]
	}
	local, localErr := netip.ParseAddrPort(os.Getenv(addrVariable))
	peer, peerErr := netip.ParseAddrPort(os.Getenv(peerVariable))
	command := os.Getenv(commandVariable)
	if localErr != nil || peerErr != nil || command == "" {
		t.Fatalf("set %s and %s to IP:port, and %s to what starts the peer; see go doc ./hwtest",
			addrVariable, peerVariable, commandVariable)
	}
	here := &host{addr: local, agent: localAgent(t), start: (*exec.Cmd).Start}
	there := &host{addr: peer, agent: []string{"sh", "-c", command}, start: (*exec.Cmd).Start}
	here.spareLink(t)
	there.spareLink(t)
	return here, there
}

// attachModes leaves the choice to xnic on the user's machines. Generic mode would turn a NIC's
// LRO off for good, and cannot run beside a kept program.
func attachModes() []xnic.Attach {
	if hostsAreNamed() {
		return []xnic.Attach{xnic.AttachAuto}
	}
	return []xnic.Attach{xnic.AttachGeneric, xnic.AttachNative}
}

// labHosts builds a lab, and skips the test if the user has named machines.
func labHosts(t *testing.T, config lab.Config) (l *lab.Lab, hosts []*host) {
	t.Helper()
	if hostsAreNamed() {
		t.Skip("this test needs a lab")
	}
	l = labtest.New(t, config)
	agent := localAgent(t)
	if config.Queues > 1 { // only a program in native mode tells a veth's queues apart
		agent = append([]string{"env", "XNIC_ATTACH=native"}, agent...)
	}
	for _, h := range l.Hosts {
		hosts = append(hosts, &host{addr: netip.AddrPortFrom(h.Addr, labPort), agent: agent, start: h.Start})
	}
	return l, hosts
}

func localAgent(t *testing.T) []string {
	self, err := os.Executable()
	check(t, err)
	return []string{self, agentArgument}
}

// TestNamedHosts follows the package's instructions, with a lab for the machines
// and nsenter for ssh. Like most cards they have several queues, and the peer keeps the program.
func TestNamedHosts(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Queues: 2})
	self := localAgent(t)[0]
	resident := hosts[1].spawn(t)
	keepProgram.must(resident, l.Hosts[1].Interface)
	cmd := exec.Command(self, "-test.v", "-test.run=^Test(DevicesTalkToEachOther|KillLeavesNothingBehind|SecondEndpointFallsToUDP|Loss)$")
	cmd.Env = append(os.Environ(),
		fmt.Sprintf("%s=%v", addrVariable, hosts[0].addr), fmt.Sprintf("%s=%v", peerVariable, hosts[1].addr),
		fmt.Sprintf("%s=nsenter --net=/proc/%d/ns/net '%s' %s", commandVariable, resident.cmd.Process.Pid, self, agentArgument))
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := l.Hosts[0].Run(cmd); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	wantMention(t, output.String(), "--- PASS: TestDevicesTalkToEachOther", "--- PASS: TestKillLeavesNothingBehind",
		"--- SKIP: TestLoss")
}
