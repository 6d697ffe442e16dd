//go:build interop

package hwtest

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/testing/guest"
)

func TestVirtio(t *testing.T) {
	for _, machine := range []struct {
		name, kernel string
		queues       int
		zeroCopy     bool
	}{
		{"zero-copy", "newest", 1, true},
		{"zero-copy with 4 queues", "newest", 4, true},
		{"copy mode on the oldest kernel", "oldest", 1, false},
	} {
		t.Run(machine.name, func(t *testing.T) {
			r := bootTestbed(t, guest.Config{Kernel: machine.kernel, Queues: machine.queues})
			r.zeroCopy = machine.zeroCopy
			t.Run("messages", r.testMessages)
			t.Run("every queue", r.testEveryQueue)
			t.Run("remote memory", r.testRemoteMemory)
			t.Run("kill", r.testKill)
			t.Run("switches", r.testSwitches)
			t.Run("stopped", r.testStopped)
			t.Run("link flap", r.testLinkFlap)
			t.Run("as a named host", r.testAsNamedHost)
			t.Run("removal", r.testRemoval) // the last, since the card stays out
		})
	}
}

func (r *testbed) testMessages(t *testing.T) {
	inside, outside := r.pair(t, overXDP)
	t.Log(inside.info)
	if queues := strings.Count(r.run(t, "ls", "/sys/class/net/"+guest.Interface+"/queues"), "rx-"); queues != r.queues {
		t.Errorf("the card has %d queues, want %d", queues, r.queues)
	}
	listenTCP.must(inside.process, inside.info.Addr) // in zero-copy mode this too lands in the UMEM
	read := readTCP.start(outside.process, inside.info.Addr)
	exchange(inside, outside, slices.Repeat([]int{8}, 50), 1)
	exchange(inside, outside, append(slices.Repeat(classSizes(inside), 4), 1<<20), 4)
	check(t, errorOf(read()))
	inside.wantCarriedBy(xnic.DeviceXDP)
	s := inside.stats().Messages
	if slices.Contains([]uint64{s.ShortSent, s.EagerSent, s.RendezvousSent, s.ShortReceived, s.EagerReceived,
		s.RendezvousReceived}, 0) {
		t.Errorf("want each class to have gone each way: %+v", s)
	}
	if socket := inside.socket(); socket.Rx_invalid_descs+socket.Tx_invalid_descs > 0 {
		t.Errorf("the kernel rejected descriptors: %+v", socket)
	}
}

// Each queue gets an endpoint of its own, and must carry that endpoint's messages.
func (r *testbed) testEveryQueue(t *testing.T) {
	outside := r.outside.spawn(t).open(overXDP)
	taken := map[int]bool{}
	for i := range uint16(r.queues) {
		s := overXDP
		s.Addr = netip.AddrPortFrom(r.inside.addr.Addr(), labPort+i).String()
		inside := r.inside.spawn(t).open(s)
		r.wantMode(inside)
		join(inside, outside)
		awaitFastPath(inside, outside)
		taken[inside.info.Queue] = true
	}
	if len(taken) != r.queues {
		t.Errorf("the endpoints took the queues %v, want all %d", taken, r.queues)
	}
}

func (r *testbed) testRemoteMemory(t *testing.T) {
	inside, outside := r.pair(t, overXDP)
	sizes := classSizes(inside)
	before := inside.unbatched()
	for origin, target := range map[*end]*end{inside: outside, outside: inside} {
		remote := xnic.Remote{Peer: origin.peer, Handle: registerMemory.must(target.process, slices.Max(sizes))}
		putAndGet.must(origin.process, copying{At: remote, Sizes: sizes})
		if served := target.stats().Messages.AccessesServed; served != uint64(2*len(sizes)) {
			t.Errorf("%s served %d accesses, want %d", target.info.Addr, served, 2*len(sizes))
		}
	}
	after := inside.unbatched()
	if after.XDPSent-before.XDPSent <= 9*(after.KernelSent-before.KernelSent) ||
		after.XDPReceived-before.XDPReceived <= 9*(after.KernelReceived-before.KernelReceived) {
		t.Errorf("AF_XDP did not carry the accesses: the counters went from %+v to %+v", before, after)
	}
}

// The driver must give the queue back to the kernel, and then to a successor.
func (r *testbed) testKill(t *testing.T) {
	victim, outside := r.pair(t, overXDP)
	successor := r.inside.spawn(t)
	blocked := awaitMessage.start(outside.process, outside.peer)
	victim.kill()
	successor.wantNoProgram()
	wantError(t, errorOf(blocked()), xnic.ErrPeerLost, victim.info.Addr)
	ping.must(outside.process, r.inside.addr.Addr())

	restarted := successor.open(overXDP)
	r.wantMode(restarted)
	join(restarted, outside)
	awaitFastPath(restarted, outside)
}

func (r *testbed) testSwitches(t *testing.T) {
	outside := r.outside.spawn(t).open(overXDP)
	for variable, zeroCopy := range map[string]bool{"XNIC_COPY=1": false, "XNIC_BUSY_POLL=1": r.zeroCopy} {
		switched := host{
			addr: r.inside.addr, agent: slices.Concat(r.Shell(), []string{"env", variable}, localAgent(t)),
			start: r.inside.start,
		}
		inside := switched.spawn(t).open(overXDP)
		if socket := inside.socket(); socket.ZeroCopy != zeroCopy {
			t.Errorf("with %s, the kernel says %+v of %v", variable, socket, inside.info)
		}
		join(inside, outside)
		awaitFastPath(inside, outside)
		check(t, inside.stop())
	}
}

// testAsNamedHost follows the package's instructions for two machines.
func (r *testbed) testAsNamedHost(t *testing.T) {
	const test, subtest = "TestKillLeavesNothingBehind", "auto"
	cmd := exec.Command(r.outside.agent[0], "-test.v", "-test.run=^"+test+"$/"+subtest)
	cmd.Env = append(os.Environ(), namedHosts(r.outside.addr, r.inside.addr, r.inside.agent)...)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := r.outsideLab.Run(cmd); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	wantMention(t, output.String(), "--- PASS: "+test+"/"+subtest)
}

func namedHosts(local, peer netip.AddrPort, agent []string) []string {
	return []string{
		fmt.Sprintf("%s=%v", addrVariable, local), fmt.Sprintf("%s=%v", peerVariable, peer),
		fmt.Sprintf("%s='%s'", commandVariable, strings.Join(agent, "' '")),
	}
}

// TestStackedInterfaces runs the tests named TestGuest on a kernel that has all they need.
func TestStackedInterfaces(t *testing.T) {
	r := bootTestbed(t, guest.Config{Kernel: "newest", Modules: []string{"veth", "bridge", "8021q", "bonding"}})
	cmd := r.Command("env", "CI=true", r.outside.agent[0], "-test.v", "-test.run=^TestGuest", "-test.timeout=15m")
	var output strings.Builder
	cmd.Stdout = io.MultiWriter(&output, t.Output())
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Run())
	if text := output.String(); !strings.Contains(text, "--- PASS: TestGuest") || strings.Contains(text, "--- SKIP") {
		t.Error("want some tests to have run, and none skipped")
	}
}
