//go:build linux && !portable

package apitest

import (
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// at returns the address of an endpoint on a wildcard, at one of its host's IP addresses.
func (e *end) at(ip string) string {
	return netip.AddrPortFrom(netip.MustParseAddr(ip), netip.MustParseAddrPort(e.Addr()).Port()).String()
}

// exchangeWith sends a question on a client's connection, and the answer back. It returns
// the server's number for the client.
func (e *end) exchangeWith(server *end, peer int) int {
	e.t.Helper()
	e.peer = peer
	e.send(1, "question")
	server.peer = server.expectMatch(anyMessage, "question").Peer
	transfer(server, e, large)
	return server.peer
}

func TestEachAddressOfAServerHasItsOwnConnection(t *testing.T) {
	outsideTable(t, "it sets up its own hosts and addresses", func(t *T) {
		for name, c := range map[string]struct {
			client  func(*T) xnic.Config
			carried func(xnic.Stats) uint64
		}{
			"over UDP":         {func(*T) xnic.Config { return overUDP }, func(s xnic.Stats) uint64 { return s.Device.KernelSent }},
			"in shared memory": {func(*T) xnic.Config { return overAuto }, func(s xnic.Stats) uint64 { return s.Shared.Sent }},
			"through a manager": {func(t *T) xnic.Config { return startManager(t).client(overUDP) }, func(s xnic.Stats) uint64 {
				return s.Node.Sent
			}},
		} {
			for _, wildcard := range []string{"0.0.0.0:0", "[::]:0"} {
				t.Run(name+" on "+wildcard, func(t *T) {
					client := open(t, c.client(t))
					server := open(t, xnic.Config{Addr: wildcard, Device: xnic.DeviceAuto})
					addrs := []string{server.at("127.0.0.2"), server.at("127.0.0.3")}
					peers := []int{client.connect(addrs[0]), client.connect(addrs[1])}
					var numbers []int
					for i, peer := range peers {
						numbers = append(numbers, client.exchangeWith(server, peer))
						wantEqual(t, "the server's address", client.PeerAddr(peer), addrs[i])
						wantEqual(t, "the peer, on connecting again", client.connect(addrs[i]), peer)
						_, routed := server.Route(numbers[i])
						wantEqual(t, "whether it has a route", routed, name == "over UDP")
					}
					if got := server.PeersAt(netip.MustParseAddrPort(client.Addr())); !slices.Equal(got, numbers) {
						t.Errorf("the peers at the client's address are %v, want %v", got, numbers)
					}
					wantEqual(t, "the peer that the client's address stands for", server.connect(client.Addr()), numbers[0])
					if s := client.Stats(); c.carried(s) == 0 || s.Link.Migrations > 0 {
						t.Errorf("the messages took another way, or replies came from another address: %+v", s)
					}
				})
			}
		}
	})
}

// openUDPOn opens an endpoint over UDP on a host of a lab.
func openUDPOn(t *T, h *lab.Host, addr string) *end {
	t.Helper()
	return asConfigured(h).open(t, xnic.Config{Addr: addr, Device: xnic.DeviceUDP})
}

func TestTheIPv6WildcardServesAndDialsBothFamilies(t *testing.T) {
	outsideTable(t, "it sets up its own hosts and addresses", func(t *T) {
		h := labtest.New(t, lab.Config{}).Hosts
		check(t, h[0].AddAddr(h[0].Interface, netip.MustParsePrefix("fd77::1/64")))
		check(t, h[1].AddAddr(h[1].Interface, netip.MustParsePrefix("fd77::2/64")))
		server, both := openUDPOn(t, h[0], "[::]:0"), openUDPOn(t, h[1], "[::]:0")
		for ip, wildcard := range map[string]string{"fd77::1": "[::]:0", h[0].Addr.String(): "0.0.0.0:0"} {
			for _, client := range []*end{both, openUDPOn(t, h[1], wildcard)} {
				number := client.exchangeWith(server, client.connect(server.at(ip)))
				seen := netip.MustParseAddrPort(server.PeerAddr(number))
				wantEqual(t, "whether the client is seen on IPv4", seen.Addr().Is4(), netip.MustParseAddr(ip).Is4())
			}
		}
	})
}

// renumber replaces a host's address.
func renumber(t testing.TB, h *lab.Host, to string) {
	t.Helper()
	link, err := h.Netlink().LinkByName(h.Interface)
	check(t, err)
	addrs, err := h.Netlink().AddrList(link, netlink.FAMILY_V4)
	check(t, err)
	check(t, h.Netlink().AddrDel(link, &addrs[0]))
	check(t, h.AddAddr(h.Interface, netip.MustParsePrefix(to+"/16")))
}

func TestAConnectionOutlivesTheAddressOfEitherEnd(t *testing.T) {
	outsideTable(t, "it sets up its own hosts and addresses", func(t *T) {
		const newIP = "10.77.0.200"
		for name, mover := range map[string]int{"the client": 0, "the server": 1} {
			t.Run(name, func(t *T) {
				h := labtest.New(t, lab.Config{}).Hosts
				ends := []*end{openUDPOn(t, h[0], ":0"), openUDPOn(t, h[1], ":0")}
				ends[0].exchangeWith(ends[1], ends[0].connect(ends[1].at(h[1].Addr.String())))
				moving, staying := ends[mover], ends[1-mover]
				renumber(t, h[mover], newIP)
				transfer(moving, staying, large)
				transfer(staying, moving, large)
				wantEqual(t, "the peer's address", staying.PeerAddr(staying.peer), moving.at(newIP))
				wantEqual(t, "the peer at the new address", staying.connect(moving.at(newIP)), staying.peer)
				wantEqual(t, "migrations", staying.Stats().Link.Migrations, 1)
				_, routed := staying.Route(staying.peer)
				wantEqual(t, "whether it has a route", routed, true)
			})
		}
	})
}

func TestAConnectionOutlivesTheRebindingOfANAT(t *testing.T) {
	outsideTable(t, "it sets up its own hosts and addresses", func(t *T) {
		h := labtest.New(t, lab.Config{}).Hosts
		client, server := openUDPOn(t, h[0], ":7400"), openUDPOn(t, h[1], ":7400")
		client.exchangeWith(server, client.connect(server.at(h[1].Addr.String())))
		nft := exec.Command("nft", "-f", "-")
		nft.Stdin = strings.NewReader(`table ip nat {
		chain out { type filter hook output priority 0; udp sport 7400 udp sport set 7500; }
		chain in { type filter hook prerouting priority 0; udp dport 7400 drop; udp dport 7500 udp dport set 7400; }
	}
`)
		check(t, h[0].Run(nft))
		transfer(client, server, large)
		transfer(server, client, large)
		wantEqual(t, "the client's address", server.PeerAddr(server.peer), netip.AddrPortFrom(h[0].Addr, 7500).String())
		wantEqual(t, "migrations", server.Stats().Link.Migrations, 1)
	})
}

func TestAnErrorAboutAnAddressNamesItsCause(t *testing.T) {
	outsideTable(t, "it sets up its own hosts and addresses", func(t *T) {
		h := labtest.New(t, lab.Config{}).Hosts
		far := netip.AddrPortFrom(h[1].Addr, 7400).String()
		bound := openUDPOn(t, h[0], h[0].Addr.String()+":0")
		wantMention(t, errorOf(bound.Connect(bound.ctx, "10.99.0.1:7400")), "this host has no route")
		wantMention(t, errorOf(bound.Connect(bound.ctx, "[fd77::2]:7400")), `open it on "[::]:0"`)
		both := openUDPOn(t, h[0], "[::]:0")
		wantMention(t, errorOf(both.Connect(both.ctx, "[fe80::2%eth0]:7400")), "link-local")
		local := openUDPOn(t, h[0], "127.0.0.1:0")
		wantMention(t, errorOf(local.Connect(local.ctx, far)), "this endpoint is on the loopback address")
		renumber(t, h[0], "10.77.0.200")
		wantMention(t, errorOf(bound.Connect(bound.ctx, far)), "own address is on no interface")
	})
}
