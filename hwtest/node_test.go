package hwtest

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/node/service"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// nodeSocket is abstract, so each host of a lab has its own.
const nodeSocket = "@xnic/hwtest/node"

var overNode = settings{Device: xnic.DeviceNode}

// reports is how a manager's goroutine answers a role that wants its counters.
var reports atomic.Pointer[chan manager.Stats]

func reportIfAsked(m *manager.Manager) {
	if asked := reports.Swap(nil); asked != nil {
		*asked <- m.Stats()
	}
}

var (
	serveNode = newRole("serveNode", func(a *agent, addr string) (none, error) {
		return none{}, service.Run(a.ctx, service.Config{Interface: addr, Socket: nodeSocket, Report: reportIfAsked})
	})
	readNodeStats = newRole("nodeStats", func(a *agent, _ none) (manager.Stats, error) {
		answer := make(chan manager.Stats, 1)
		reports.Store(&answer)
		select {
		case stats := <-answer:
			return stats, nil
		case <-a.ctx.Done():
			return manager.Stats{}, a.ctx.Err()
		}
	})
)

// manage starts the host's node manager, and returns once that serves.
func (h *host) manage(t *testing.T) *process {
	t.Helper()
	p := h.spawn(t)
	outcome := make(chan error, 2)
	go func() { outcome <- errorOf(serveNode.try(p, h.addr.Addr().String())) }()
	go func() { outcome <- errorOf(readNodeStats.try(p, none{})) }()
	check(t, <-outcome)
	return p
}

// wantManagerOnXDP checks from the counters that its packets took AF_XDP, and returns them.
func (p *process) wantManagerOnXDP() manager.Stats {
	p.t.Helper()
	s := readNodeStats.must(p, none{})
	d := withoutGSO(s.Device, s.Link)
	if d.XDPSent <= 9*d.KernelSent || d.XDPReceived <= 9*d.KernelReceived || d.Redirected < d.XDPReceived {
		p.t.Errorf("AF_XDP did not carry the manager's traffic: %+v", s)
	}
	return s
}

func TestFourHostsOfSixteenRanksHoldThreeConnectionsEach(t *testing.T) {
	const ranks, rounds = 16, 10
	_, hosts := labHosts(t, lab.Config{Hosts: 4})
	var managers []*process
	var ends []*end
	for _, h := range hosts {
		managers = append(managers, h.manage(t))
		for range ranks {
			ends = append(ends, h.unprivileged(t, settings{}))
		}
	}
	allWithAll(t, ends, []int{8}) // handshakes go through the kernel
	var before []manager.Stats
	for _, m := range managers {
		before = append(before, readNodeStats.must(m, none{}))
	}
	allWithAll(t, ends, slices.Repeat([]int{8}, rounds))

	for _, e := range ends {
		s := e.stats()
		if e.info.Device != xnic.DeviceNode || s.Shared.Peers != ranks-1 || s.Node.Sent < 3*ranks || s.Link.PacketsSent > 0 {
			t.Fatalf("%v has %+v", e.info, s)
		}
	}
	wantMention(t, ends[0].info.Reason, "lacks the privileges") // and no advice to grant them
	for i, m := range managers {
		s := readNodeStats.must(m, none{})
		was := before[i].Device
		is := s.Device
		rings := is.XDPSent + is.XDPReceived - was.XDPSent - was.XDPReceived
		kernel := is.KernelSent + is.KernelReceived - was.KernelSent - was.KernelReceived
		t.Logf("host %d: %d clients, %d channels, %d connections; %d frames in %d packets on AF_XDP and %d through the kernel",
			i, s.Clients, s.Channels, s.Connections, s.Relayed-before[i].Relayed, rings, kernel)
		if s.Clients != ranks || s.Channels != ranks*3*ranks || s.Connections != 3 || rings <= 99*kernel {
			t.Errorf("want %d clients, %d channels, 3 connections and AF_XDP", ranks, ranks*3*ranks)
		}
	}
}

// halfManaged returns a manager, its client, and an end on another host that has a queue of its own.
func halfManaged(t *testing.T) (m *process, client, direct *end) {
	t.Helper()
	_, hosts := labHosts(t, lab.Config{})
	m = hosts[0].manage(t)
	return m, hosts[0].unprivileged(t, overNode), hosts[1].spawn(t).open(overXDP)
}

func TestOwnQueueAndManagerTalkToEachOther(t *testing.T) {
	for _, dialer := range []string{"client", "direct"} {
		t.Run(dialer+" dials", func(t *testing.T) {
			m, client, direct := halfManaged(t)
			for _, c := range []*end{client, client.host.unprivileged(t, overNode)} {
				if dialer == "client" {
					join(c, direct)
				} else {
					join(direct, c)
				}
				exchange(c, direct, mixedSizes(c), 1)
				if s := c.stats(); s.Node.Received == 0 || s.Link.PacketsSent > 0 {
					t.Errorf("the manager did not carry it: %+v", s)
				}
			}
			direct.wantCarriedBy(xnic.DeviceXDP)
			if s := m.wantManagerOnXDP(); s.Connections != 1 || s.Channels != 2 {
				t.Errorf("want one connection for both: %+v", s)
			}
		})
	}
}

func TestKilledManagerIsReported(t *testing.T) {
	for name, call := range blockingCalls {
		t.Run(name, func(t *testing.T) {
			m, client, direct := halfManaged(t)
			join(client, direct)
			blocked := client.block(call)
			killed := time.Now()
			m.kill()
			wantError(t, errorOf(blocked()), xnic.ErrPeerLost, "node manager", nodeSocket)
			wantReport(t, time.Since(killed), 0, time.Second)
			wantError(t, errorOf(flushLarge.try(direct.process, direct.peer)), xnic.ErrPeerLost)
			wantMention(t, fmt.Sprint(errorOf(awaitMessage.try(client.process, xnic.AnyPeer))), "node manager")
			wantReport(t, time.Since(killed), 0, time.Second)
		})
	}
}

func TestKilledClientIsReportedAndHarmsNoOther(t *testing.T) {
	_, victim, direct := halfManaged(t)
	other := victim.host.unprivileged(t, overNode)
	join(victim, direct)
	blocked := direct.block(awaitMessage)
	join(other, direct)
	killed := time.Now()
	victim.kill()
	wantError(t, errorOf(blocked()), xnic.ErrPeerLost, victim.info.Addr, "process has ended")
	wantReport(t, time.Since(killed), 0, time.Second)
	exchange(other, direct, mixedSizes(other), 1)
}
