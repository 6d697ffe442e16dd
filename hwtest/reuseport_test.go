package hwtest

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A membership is what a server process asks for.
type membership struct {
	Addr  string
	Key   []byte
	Cores int
}

// A member is the state of one endpoint on a shared address.
type member struct {
	Info  xnic.Info
	Stats xnic.Stats
}

// A visit is a client's exchange with whichever member has it.
type visit struct {
	Addr     string
	Messages int
}

// An answer names the member that has sent a visit's echoes, or else says why the visit failed.
type answer struct {
	Owner string // its own address
	Err   *remoteError
}

var (
	// openMembers has each member answer a message with its tag, and with the member's own address.
	openMembers = newRole("openMembers", func(a *agent, m membership) (_ none, err error) {
		a.several, err = xnic.OpenCores(xnic.Config{Addr: m.Addr, Key: m.Key}, m.Cores)
		for _, ep := range a.several {
			go answerWithOwnAddr(a.ctx, ep)
		}
		return none{}, err
	})
	readMembers = newRole("readMembers", func(a *agent, _ none) (members []member, _ error) {
		for _, ep := range a.several {
			members = append(members, member{ep.Info(), ep.Stats()})
		}
		return members, nil
	})
	addClient = newRole("addClient", func(a *agent, s settings) (none, error) {
		ep, err := xnic.Open(s.config())
		if err == nil {
			a.several = append(a.several, ep)
		}
		return none{}, err
	})
	visitWithEach = newRole("visitWithEach", func(a *agent, v visit) (answers []answer, _ error) {
		for _, ep := range a.several {
			owner, err := v.make(a.ctx, ep)
			answers = append(answers, answer{owner, export(err)})
		}
		return answers, nil
	})
	// awaitLoss returns why the connection of one of the clients has ended.
	awaitLoss = newRole("awaitLoss", func(a *agent, client int) (none, error) {
		const firstPeer = 0
		return none{}, errorOf(a.several[client].Recv(a.ctx, firstPeer, 0, nil))
	})
)

func answerWithOwnAddr(ctx context.Context, ep *xnic.Endpoint) {
	own := []byte(ep.Info().OwnAddr)
	for {
		status, err := ep.Recv(ctx, xnic.AnyPeer, xnic.AnyTag, nil)
		if err != nil {
			return
		}
		_ = ep.Send(ctx, status.Peer, status.Tag, own) // The client notices a missing answer.
	}
}

func (v visit) make(ctx context.Context, ep *xnic.Endpoint) (owner string, err error) {
	peer, err := ep.Connect(ctx, v.Addr)
	if err != nil {
		return "", err
	}
	buf := make([]byte, 64)
	for tag := range uint64(v.Messages) {
		if err := ep.Send(ctx, peer, tag, nil); err != nil {
			return "", err
		}
		status, err := ep.Recv(ctx, peer, xnic.AnyTag, buf)
		if err != nil {
			return "", err
		}
		from := string(buf[:status.Len])
		if status.Tag != tag || tag > 0 && from != owner {
			return "", fmt.Errorf("message %d to %s was answered by %s with tag %d", tag, owner, from, status.Tag)
		}
		owner = from
	}
	return owner, nil
}

// A sharedSite has server processes on one address of the first host, and a process of clients on the second.
type sharedSite struct {
	t       *testing.T
	host    *host
	servers []*process
	clients *process
}

// sharedClients is so many that one of four members gets none only once in 25 million times.
const sharedClients = 64

// newSharedSite starts a server process for each of cores.
func newSharedSite(t *testing.T, queues int, cores ...int) *sharedSite {
	l, hosts := labHosts(t, lab.Config{Bridge: true, Queues: queues})
	// All the clients are on one host, to which Linux would report a closed port only once a second.
	check(t, l.Hosts[0].Sysctl("ipv4/icmp_ratemask=0"))
	s := &sharedSite{t: t, host: hosts[0], clients: hosts[1].spawn(t)}
	for _, count := range cores {
		s.addServer(count)
	}
	for i := range sharedClients {
		client := settings{Addr: netip.AddrPortFrom(hosts[1].addr.Addr(), 0).String(), Key: testKey, Device: xnic.DeviceUDP}
		if i < queues {
			client.Device = xnic.DeviceXDP
		}
		addClient.must(s.clients, client)
	}
	return s
}

func (s *sharedSite) addServer(cores int) {
	p := s.host.spawn(s.t)
	openMembers.must(p, membership{Addr: s.host.addr.String(), Key: testKey, Cores: cores})
	s.servers = append(s.servers, p)
}

func (s *sharedSite) members() (members []member) {
	for _, p := range s.servers {
		members = append(members, readMembers.must(p, none{})...)
	}
	return members
}

// visit has each client exchange messages, and returns its owner.
func (s *sharedSite) visit(messages int) (owners []string) {
	s.t.Helper()
	for i, a := range visitWithEach.must(s.clients, visit{Addr: s.host.addr.String(), Messages: messages}) {
		if a.Err != nil {
			s.t.Fatalf("client %d: %v", i, a.Err)
		}
		owners = append(owners, a.Owner)
	}
	return owners
}

// worstXDPShare returns the part of its datagrams that reached a member by AF_XDP during a visit, for the member that did worst.
func (s *sharedSite) worstXDPShare(messages int) float64 {
	before := s.members()
	s.visit(messages)
	worst := 1.0
	for i, m := range s.members() {
		xdp := float64(m.Stats.Device.XDPReceived - before[i].Stats.Device.XDPReceived)
		kernel := float64(m.Stats.Device.KernelReceived - before[i].Stats.Device.KernelReceived)
		worst = min(worst, xdp/(xdp+kernel))
	}
	return worst
}

// wantReceived checks that each member has clients, and has received their messages and no others.
func (s *sharedSite) wantReceived(owners []string, messages int) {
	s.t.Helper()
	clients := map[string]int{}
	for _, owner := range owners {
		clients[owner]++
	}
	for _, m := range s.members() {
		count := clients[m.Info.OwnAddr]
		if count == 0 || m.Stats.Messages.ShortReceived != uint64(count*messages) {
			s.t.Errorf("%v has %d clients, and has received %d messages", m.Info, count, m.Stats.Messages.ShortReceived)
		}
	}
}

func TestMembersWithAQueueEachReceiveByXDP(t *testing.T) {
	for name, cores := range map[string][]int{"one process": {4}, "three processes": {2, 1, 1}} {
		t.Run(name, func(t *testing.T) {
			s := newSharedSite(t, 4, cores...)
			owners := s.visit(20)
			s.wantReceived(owners, 20)
			var share float64
			visits := 0
			eventually(t, "AF_XDP carries over 99% to each member", func() bool {
				visits++
				share = s.worstXDPShare(50)
				return share > 0.99
			})
			t.Logf("in visit %d, AF_XDP carried %.2f%% for the member that did worst", visits, 100*share)
			if !slices.Equal(s.visit(1), owners) {
				t.Error("a client has moved")
			}
		})
	}
}

func TestMoreMembersThanQueuesReceiveEverything(t *testing.T) {
	s := newSharedSite(t, 2, 3, 1)
	s.wantReceived(s.visit(100), 100)
	onXDP := 0
	for _, m := range s.members() {
		if m.Info.Device == xnic.DeviceXDP && m.Stats.Device.XDPReceived > 0 {
			onXDP++
		} else {
			wantMention(t, m.Info.Reason, "no free queue")
		}
	}
	if onXDP != 2 {
		t.Errorf("%d members have received by AF_XDP", onXDP)
	}
}

func TestAKilledMemberLosesOnlyItsOwnPeers(t *testing.T) {
	s := newSharedSite(t, 4, 1, 1, 2)
	before := s.visit(5)
	victim := s.members()[0].Info.OwnAddr // It has loaded the XDP program, which the others go on using.
	s.servers[0].kill()
	s.servers = s.servers[1:]
	if !slices.Contains(before, victim) {
		t.Fatal("the victim had no client")
	}
	var losses []func() (none, error)
	for client, owner := range before {
		if owner == victim {
			losses = append(losses, awaitLoss.start(s.clients, client))
		}
	}
	for _, loss := range losses {
		wantError(t, errorOf(loss()), xnic.ErrPeerLost)
	}
	for client, owner := range s.visit(5) {
		if owner == victim || before[client] != victim && owner != before[client] {
			t.Errorf("client %d went from %s to %s", client, before[client], owner)
		}
	}
	eventually(t, "AF_XDP carries over 99% to each survivor", func() bool { return s.worstXDPShare(50) > 0.99 })

	// A successor takes the victim's queue, and none of the others' clients.
	settled := s.visit(1)
	s.addServer(1)
	if successor := s.members()[3].Info; successor.Device != xnic.DeviceXDP || !slices.Equal(s.visit(1), settled) {
		t.Errorf("a client has moved, or the successor is %v", successor)
	}
}

func TestStrangersCannotShareAnAddress(t *testing.T) {
	shared := settings{ReusePort: true}
	for name, c := range map[string]struct {
		owner, stranger settings
		otherUser       bool
		phrase          string
	}{
		"another user":                   {shared, shared, true, "another user's"},
		"the owner lacks ReusePort":      {settings{}, shared, false, "does not set ReusePort"},
		"the newcomer lacks ReusePort":   {shared, settings{}, false, "ReusePort"},
		"likewise, and insists on a NIC": {shared, overXDP, false, "ReusePort"},
	} {
		t.Run(name, func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{Bridge: true, Queues: 2})
			owner := hosts[0].spawn(t).open(c.owner)
			client := hosts[1].spawn(t).open(overXDP)
			join(client, owner)
			stranger := hosts[0].spawn(t)
			if c.otherUser {
				becomeNobody.must(stranger, none{})
			}
			wantError(t, errorOf(stranger.tryOpen(c.stranger)), syscall.EADDRINUSE, c.phrase)
			// The owner keeps its peer, and gets the next one too.
			exchange(client, owner, mixedSizes(owner), 1)
			join(hosts[1].spawn(t).open(settings{Addr: netip.AddrPortFrom(hosts[1].addr.Addr(), 0).String()}), owner)
		})
	}
}
