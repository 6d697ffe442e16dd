//go:build dpdk

package hwtest

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/node/service"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

const packetPort = "--no-pci --no-huge --vdev net_af_packet0,iface=eth0"

var serveBareNode = newRole("serveBareNode", func(a *agent, addr netip.Addr) (none, error) {
	port := service.DPDK{Addr: addr, Args: strings.Fields(packetPort)}
	return none{}, service.Run(a.ctx, service.Config{DPDK: port, Socket: nodeSocket, Report: reportIfAsked})
})

// bareAddr returns an address on the host's link that its kernel does not have.
func bareAddr(kernels netip.Addr) netip.Addr {
	ip := kernels.As4()
	ip[3] += 100
	return netip.AddrFrom4(ip)
}

// compile runs a go command that writes a program, and returns its path.
func compile(t *testing.T, cgo string, command ...string) string {
	labtest.NeedRoot(t)
	program := filepath.Join(t.TempDir(), "program")
	cmd := exec.Command("go", slices.Insert(command, 1, "-ldflags=-s", "-o", program)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo, "GOFLAGS=")
	cmd.Stderr = t.Output()
	check(t, cmd.Run())
	return program
}

// behindDPDK starts a manager on a DPDK port of the host. It returns that, and the host as
// its clients know it, whose agents are the plain program.
func (h *host) behindDPDK(t *testing.T, plain string) (*process, *host) {
	t.Helper()
	addr := bareAddr(h.addr.Addr())
	p := h.spawn(t)
	outcome := make(chan error, 2)
	go func() { outcome <- errorOf(serveBareNode.try(p, addr)) }()
	go func() { outcome <- errorOf(readNodeStats.try(p, none{})) }()
	check(t, <-outcome)
	return p, &host{addr: netip.AddrPortFrom(addr, labPort), agent: []string{plain, agentArgument}, start: h.start}
}

func (p *process) wantManagerOnDPDK(connections int) manager.Stats {
	p.t.Helper()
	s := readNodeStats.must(p, none{})
	d := s.Device
	if d.DPDKSent == 0 || d.DPDKReceived == 0 || d.KernelSent+d.XDPSent > 0 || s.Relayed == 0 || s.Connections != connections {
		p.t.Errorf("want DPDK to have carried the manager's traffic, on %d connections: %+v", connections, s)
	}
	return s
}

// wantOnlyTheManager checks that the end has no socket's traffic, and no DPDK or C library.
func (e *end) wantOnlyTheManager() {
	e.t.Helper()
	s := e.stats()
	if s.Node.Sent == 0 || s.Node.Received == 0 || s.Device != (xnic.Stats{}).Device ||
		!strings.HasPrefix(e.info.Manager, "dpdk on ") {
		e.t.Errorf("the manager did not carry the traffic of %v: %+v", e.info, s)
	}
	if maps := e.readProc("maps"); strings.Contains(maps, ".so") || !strings.Contains(e.readProc("status"), "Uid:\t65534") {
		e.t.Errorf("the client is privileged, or has loaded a library:\n%s", maps)
	}
}

func TestDPDKManager(t *testing.T) {
	plain := compile(t, "0", "test", "-c", "-vet=off")
	for name, test := range map[string]func(*testing.T, []*host, string){
		"all with all": bareAllWithAll, "other devices": bareWithOtherDevices, "ports": barePorts, "job": bareJob,
		"killed": bareKilled,
	} {
		t.Run(name, func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{})
			test(t, hosts, plain)
		})
	}
}

func bareAllWithAll(t *testing.T, hosts []*host, plain string) {
	const ranks = 4
	var managers []*process
	var ends []*end
	for _, h := range hosts {
		m, clients := h.behindDPDK(t, plain)
		managers = append(managers, m)
		for i := range ranks {
			ends = append(ends, clients.unprivileged(t, []settings{overNode, {}}[i%2]))
		}
	}
	allWithAll(t, ends, []int{8, ends[0].info.EagerLimit, 100_000})
	for _, e := range ends {
		e.wantOnlyTheManager()
		if e.stats().Shared.Peers != ranks-1 || e.stats().Shared.Sent == 0 {
			t.Errorf("%v does not share memory with its neighbours: %+v", e.info, e.stats())
		}
	}
	for _, m := range managers {
		if s := m.wantManagerOnDPDK(1); s.Clients != ranks || s.Channels != ranks*ranks {
			t.Errorf("want %d clients and %d channels: %+v", ranks, ranks*ranks, s)
		}
	}
}

func bareWithOtherDevices(t *testing.T, hosts []*host, plain string) {
	m, clients := hosts[0].behindDPDK(t, plain)
	for i, device := range []xnic.Device{xnic.DeviceXDP, xnic.DeviceUDP} {
		for _, clientDials := range []bool{true, false} {
			client := clients.unprivileged(t, overNode)
			direct := hosts[1].spawn(t).open(settings{Device: device, Addr: hosts[1].addr.Addr().String() + ":0"})
			if clientDials {
				join(client, direct)
			} else {
				join(direct, client)
			}
			exchange(client, direct, mixedSizes(client), 1)
			client.wantOnlyTheManager()
			direct.wantCarriedBy(device)
			if i == 0 { // the next one needs the queue
				closeEndpoint.must(direct.process, none{})
			}
		}
	}
	if s := readNodeStats.must(m, none{}); s.Device.DPDKSent == 0 || s.Device.DPDKReceived == 0 {
		t.Errorf("DPDK carried nothing: %+v", s)
	}
}

func barePorts(t *testing.T, hosts []*host, plain string) {
	_, clients := hosts[0].behindDPDK(t, plain)
	at := func(port int) string { return fmt.Sprint(clients.addr.Addr(), ":", port) }
	owner, competitor := clients.spawn(t), clients.spawn(t)
	otherKey := settings{Device: xnic.DeviceNode, Addr: at(labPort), Key: xnic.NewKey()}
	openEndpoint.must(owner, otherKey)
	for _, s := range []settings{overNode, {}} {
		wantError(t, errorOf(competitor.tryOpen(s)), syscall.EADDRINUSE, "7400")
		s.Addr = at(1023)
		wantMention(t, fmt.Sprint(errorOf(competitor.tryOpen(s))), "no port below 1024")
	}
	if e := clients.spawn(t).open(settings{Addr: ":0"}); e.info.Device != xnic.DeviceUDP {
		t.Errorf("auto has moved an endpoint to the manager's address: %v", e.info)
	}

	far := hosts[1].spawn(t).open(overUDP)
	near := clients.unprivileged(t, overNode)
	for _, dialer := range []*end{far, near} {
		wantError(t, errorOf(connect.try(dialer.process, at(labPort))), xnic.ErrWrongKey)
		wantError(t, errorOf(connect.try(dialer.process, at(labPort+1))), xnic.ErrRefused)
	}
	closeEndpoint.must(owner, none{})
	successor := competitor.open(overNode) // at once
	join(far, successor)
	successor.kill()
	other := hosts[1].spawn(t).open(settings{Device: xnic.DeviceUDP, Addr: hosts[1].addr.Addr().String() + ":0"})
	wantError(t, errorOf(connect.try(other.process, at(labPort))), xnic.ErrRefused)
}

func bareJob(t *testing.T, hosts []*host, plain string) {
	var managers []*process
	var seats []*host
	for _, h := range hosts {
		m, clients := h.behindDPDK(t, plain)
		clients.agent = slices.Concat([]string{"env", "XNIC_DEVICE=node"}, clients.agent)
		managers, seats = append(managers, m), append(seats, clients, clients)
	}
	ranks := spawnRanks(t, seats)
	var sums []func() (xnic.Info, error)
	for _, p := range ranks {
		becomeNobody.must(p, none{})
		sums = append(sums, sumRanks.start(p, none{}))
	}
	for rank, sum := range sums {
		info, err := sum()
		check(t, err)
		wantMention(t, info.Addr, seats[rank].addr.Addr().String()+":")
	}
	for _, m := range managers {
		m.wantManagerOnDPDK(1)
	}
}

// The kernel does not answer for a port that has gone, so the far end takes PeerTimeout.
func bareKilled(t *testing.T, hosts []*host, plain string) {
	m, clients := hosts[0].behindDPDK(t, plain)
	client, direct := clients.spawn(t).open(overNode), hosts[1].spawn(t).open(hastyXDP)
	join(direct, client)
	blocked := client.block(awaitMessage)
	m.kill()
	wantError(t, errorOf(blocked()), xnic.ErrPeerLost, "node manager", nodeSocket)
	wantError(t, errorOf(flushLarge.try(direct.process, direct.peer)), xnic.ErrPeerLost)

	hosts[0].behindDPDK(t, plain)
	successor := clients.spawn(t).open(overNode) // while the old client is still open
	successor.joinNeighbour(clients.spawn(t).open(settings{Device: xnic.DeviceNode, Addr: ":0"}))
	join(direct, successor)
	exchange(direct, successor, mixedSizes(successor), 1)
}
