package hwtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
	"github.com/xnic-net/xnic/rpc"
	"github.com/xnic-net/xnic/xnet"
)

// These tests always build a lab, since a wildcard address could attach to any interface of its host.

var (
	currentInfo    = newRole("wildcard-info", func(a *agent, _ none) (xnic.Info, error) { return a.Info(), nil })
	listInterfaces = newRole("wildcard-interfaces", func(a *agent, _ none) ([]device.Interface, error) { return a.Interfaces(), nil })
)

var onAnyAddr = settings{Addr: fmt.Sprint(":", labPort)}

// joinAt connects a client to a server at one of the latter's addresses. The client comes from an address of its own.
func joinAt(client *end, from netip.Addr, server *end, at netip.Addr) {
	client.t.Helper()
	addrOf := func(e *end, ip netip.Addr) string {
		return netip.AddrPortFrom(ip, netip.MustParseAddrPort(e.info.Addr).Port()).String()
	}
	client.peer = connect.must(client.process, addrOf(server, at))
	server.peer = connect.must(server.process, addrOf(client, from))
}

func wantPrograms(t *testing.T, h *lab.Host, want ...string) {
	t.Helper()
	links, err := h.Netlink().LinkList()
	check(t, err)
	var got []string
	for _, link := range links {
		if link.Attrs().Xdp.Attached {
			got = append(got, link.Attrs().Name)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%v has programs on %v, want %v", h.Addr, got, want)
	}
}

func TestWildcardTakesXDP(t *testing.T) {
	for name, c := range map[string]struct {
		lab            lab.Config
		server, client string
	}{
		"IPv4":         {lab.Config{}, ":7400", ":0"},
		"IPv6":         {lab.Config{IPv6: true}, "[::]:7400", "[::]:0"},
		"IPv4 on [::]": {lab.Config{}, "[::]:7400", "[::]:0"},
		"four queues":  {lab.Config{Queues: 4}, ":7400", ":0"},
	} {
		t.Run(name, func(t *testing.T) {
			l, hosts := labHosts(t, c.lab)
			server := hosts[0].spawn(t).open(settings{Addr: c.server})
			client := hosts[1].spawn(t).open(settings{Addr: c.client})
			wantMention(t, server.info.String(), "udp on", "once a peer uses")
			wantPrograms(t, l.Hosts[0])

			joinAt(client, l.Hosts[1].Addr, server, l.Hosts[0].Addr)
			exchange(client, server, slices.Repeat(mixedSizes(client), 10), 4) // while both attach
			awaitPath(client, server, xdpBothWays)
			awaitPath(server, client, xdpBothWays)
			for i, e := range []*end{server, client} {
				wantMention(t, currentInfo.must(e.process, none{}).String(), "xdp on", "eth0 queue")
				closeEndpoint.must(e.process, none{})
				wantPrograms(t, l.Hosts[i])
			}
		})
	}
}

func TestWildcardTakesTheInterfacesOfItsPeers(t *testing.T) {
	l, hosts := labHosts(t, lab.Config{Hosts: 3})
	h := l.Hosts[0]
	check(t, h.Sysctl("ipv4/conf/all/arp_ignore=1")) // or any interface would answer for an address
	second, far := inSubnet(l, 1, 1), inSubnet(l, 1, 2)
	check(t, errors.Join(l.AddInterface(h, "eth1"), l.AddInterface(h, "eth2")))
	check(t, errors.Join(h.AddAddr("eth1", second), h.AddAddr("eth2", inSubnet(l, 2, 1)), l.Hosts[2].AddAddr(lab.Interface, far)))
	server := hosts[0].spawn(t).open(onAnyAddr)

	stranger := hosts[2].spawn(t)
	openEndpoint.must(stranger, settings{Addr: ":0", Key: xnic.NewKey()})
	wantError(t, errorOf(connect.try(stranger, netip.AddrPortFrom(second.Addr(), labPort).String())), xnic.ErrWrongKey)

	a := hosts[1].spawn(t).open(overXDP)
	joinAt(a, l.Hosts[1].Addr, server, h.Addr)
	awaitPath(server, a, xdpBothWays)
	wantPrograms(t, h, "eth0")
	wantPrograms(t, l.Hosts[2])

	peerA := server.peer
	b := hosts[2].spawn(t).open(settings{Addr: ":0"})
	joinAt(b, far.Addr(), server, second.Addr())
	awaitPath(server, b, xdpBothWays)
	wantPrograms(t, h, "eth0", "eth1")
	wantMention(t, fmt.Sprint(listInterfaces.must(server.process, none{})),
		fmt.Sprintf("eth0 [%v] has xdp", h.Addr), fmt.Sprintf("eth1 [%v] has xdp", second.Addr()))

	server.peer = peerA
	awaitPath(server, a, xdpBothWays)
	check(t, h.Netlink().LinkDel(linkOf(t, h, "eth1")))
	awaitPath(server, a, xdpBothWays)
}

func TestWildcardFallsBackToUDP(t *testing.T) {
	t.Run("without privileges", func(t *testing.T) {
		l, hosts := labHosts(t, lab.Config{})
		p := hosts[0].spawn(t)
		becomeNobody.must(p, none{})
		server, client := p.open(onAnyAddr), hosts[1].spawn(t).open(overXDP)
		wantMention(t, server.info.Reason, "root", "CAP_")
		joinAt(client, l.Hosts[1].Addr, server, l.Hosts[0].Addr)
		exchange(client, server, mixedSizes(client), 1)
		server.wantCarriedBy(xnic.DeviceUDP)
		wantPrograms(t, l.Hosts[0])
	})
	t.Run("until a queue is free", func(t *testing.T) {
		l, hosts := labHosts(t, lab.Config{})
		owner := hosts[0].spawn(t).open(settings{Addr: netip.AddrPortFrom(l.Hosts[0].Addr, 0).String()})
		server, client := hosts[0].spawn(t).open(onAnyAddr), hosts[1].spawn(t).open(overXDP)
		joinAt(client, l.Hosts[1].Addr, server, l.Hosts[0].Addr)
		eventually(t, "Info gives the reason", func() bool {
			exchange(client, server, mixedSizes(client), 1)
			return strings.Contains(currentInfo.must(server.process, none{}).Reason, "eth0: no free queue")
		})
		server.wantCarriedBy(xnic.DeviceUDP)
		closeEndpoint.must(owner.process, none{})
		awaitPath(server, client, xdpBothWays)
	})
}

// awaitXDP returns once the counters of some endpoints show that AF_XDP alone has carried a run of round trips.
func awaitXDP(t *testing.T, roundTrip func(), endpoints ...*xnic.Endpoint) {
	t.Helper()
	const trips = 50
	count := func() (xdp, kernel uint64) {
		for _, ep := range endpoints {
			s := ep.Stats().Device
			xdp += s.XDPSent + s.XDPReceived
			kernel += s.KernelSent + s.KernelReceived
		}
		return xdp, kernel
	}
	eventually(t, "AF_XDP carries the round trips", func() bool {
		xdpBefore, kernelBefore := count()
		for range trips {
			roundTrip()
		}
		xdp, kernel := count()
		return xdp-xdpBefore >= 2*trips && kernel == kernelBefore
	})
}

func TestWildcardServesCallsOnSeveralCores(t *testing.T) {
	l, _ := labHosts(t, lab.Config{Queues: 2})
	config := xnic.Config{Key: testKey, Device: xnic.DeviceAuto, Attach: xnic.AttachNative}
	server := rpc.NewServer()
	server.Cores = 2
	server.Handle("echo", func(_ context.Context, request, reply []byte) ([]byte, error) { return append(reply, request...), nil })
	var cores []*xnic.Endpoint
	labtest.Do(t, l.Hosts[0], func() (err error) {
		listening := config
		listening.Addr = onAnyAddr.Addr
		cores, err = server.Listen(listening)
		return err
	})
	defer func() { check(t, server.Shutdown(t.Context())) }()

	var ep *xnic.Endpoint
	labtest.Do(t, l.Hosts[1], func() (err error) {
		ep, err = xnic.Open(config) // with no address
		return err
	})
	defer ep.Close()
	client := rpc.NewClient(ep, netip.AddrPortFrom(l.Hosts[0].Addr, labPort).String())
	call := func() {
		reply, err := client.Call(t.Context(), "echo", []byte("hello"), nil)
		if err != nil || string(reply) != "hello" {
			t.Fatalf("the reply is %q, %v", reply, err)
		}
	}
	awaitXDP(t, call, cores...)
	awaitXDP(t, call, ep)
	if a, b := cores[0].Info(), cores[1].Info(); a.Device == b.Device {
		t.Errorf("only the core that has the peer should have a queue: %v; %v", a, b)
	}
}

func TestWildcardServesSockets(t *testing.T) {
	l, _ := labHosts(t, lab.Config{})
	config := xnic.Config{Key: testKey, Device: xnic.DeviceAuto}
	var listener net.Listener
	labtest.Do(t, l.Hosts[0], func() (err error) {
		listener, err = xnet.New(config).Listen("tcp", onAnyAddr.Addr)
		return err
	})
	defer listener.Close()
	var dialed net.Conn
	labtest.Do(t, l.Hosts[1], func() (err error) {
		dialed, err = xnet.New(config).DialContext(t.Context(), "tcp", netip.AddrPortFrom(l.Hosts[0].Addr, labPort).String())
		return err
	})
	defer dialed.(*xnet.Conn).Endpoint().Close() // or it would idle for a minute
	defer dialed.Close()
	accepted, err := listener.Accept()
	check(t, err)
	defer accepted.Close()
	pass := func(from, to net.Conn) {
		got := make([]byte, 5)
		check(t, errorOf(io.WriteString(from, "hello")))
		if _, err := io.ReadFull(to, got); err != nil || string(got) != "hello" {
			t.Fatalf("read %q, %v", got, err)
		}
	}
	awaitXDP(t, func() {
		pass(dialed, accepted)
		pass(accepted, dialed)
	}, listener.(*xnet.Listener).Endpoint())
}
