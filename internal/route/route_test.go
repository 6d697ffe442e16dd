//go:build linux

package route_test

import (
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

var remote = netip.MustParseAddr("10.88.0.9")

// routed returns a host, a neighbour, a gateway to remote, and the host's table.
func routed(t *testing.T) (host, neighbour, gateway *lab.Host, table *route.Table) {
	hosts := labtest.New(t, lab.Config{Hosts: 3, MTU: 4000}).Hosts
	labtest.Do(t, hosts[0], func() (err error) {
		table, err = route.Open()
		if err != nil {
			return err
		}
		t.Cleanup(table.Close)
		return netlink.RouteAdd(&netlink.Route{Dst: netlink.NewIPNet(remote.AsSlice()), Gw: hosts[2].Addr.AsSlice()})
	})
	return hosts[0], hosts[1], hosts[2], table
}

func TestInterface(t *testing.T) {
	host, neighbour, _, table := routed(t)
	got, err := table.Interface(host.Addr)
	want := route.Interface{Name: host.Interface, Index: got.Index, MTU: 4000, MAC: [6]byte(host.MAC), Ethernet: true, Kind: "veth", Queues: 1}
	if err != nil || got != want || got.Index < 2 {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for _, addr := range []string{"127.0.0.1", "127.3.2.1", "::1"} {
		if got, err := table.Interface(netip.MustParseAddr(addr)); err != nil || got.Name != "lo" || got.Ethernet {
			t.Errorf("%s is on %+v, %v", addr, got, err)
		}
	}
	for _, addr := range []netip.Addr{neighbour.Addr, remote, remote.Next()} {
		if _, err := table.Interface(addr); !errors.Is(err, unix.EADDRNOTAVAIL) {
			t.Errorf("%v is not local, but gave %v", addr, err)
		}
	}
}

func TestNextHopResolvesOnceTheKernelHasSent(t *testing.T) {
	host, neighbour, gateway, table := routed(t)
	nic, err := table.Interface(host.Addr)
	if err != nil {
		t.Fatal(err)
	}
	for dst, next := range map[netip.Addr]*lab.Host{neighbour.Addr: neighbour, remote: gateway} {
		want := route.Hop{Index: nic.Index, Addr: next.Addr}
		got, err := table.NextHop(host.Addr, dst)
		if err != nil || got != want {
			t.Errorf("before sending to %v: got %+v, %v; want %+v", dst, got, err, want)
		}
		labtest.Do(t, host, func() error { return nudge(dst) })
		for deadline := time.Now().Add(10 * time.Second); !got.Resolved && time.Now().Before(deadline); {
			got, err = table.NextHop(host.Addr, dst)
		}
		want.MAC = [6]byte(next.MAC)
		want.Resolved = true
		if err != nil || got != want {
			t.Errorf("after sending to %v: got %+v, %v; want %+v", dst, got, err, want)
		}
	}
}

func nudge(dst netip.Addr) error {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(dst, 9)))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write(nil)
	return err
}

func TestLocalAndUnroutable(t *testing.T) {
	host, _, _, table := routed(t)
	if hop, err := table.NextHop(host.Addr, host.Addr); err != nil || !hop.Local {
		t.Errorf("the way to this host is %+v, %v", hop, err)
	}
	if _, err := table.NextHop(host.Addr, remote.Next()); !errors.Is(err, unix.ENETUNREACH) {
		t.Errorf("with no route: %v", err)
	}
}

func TestSource(t *testing.T) {
	host, _, _, table := routed(t)
	if src, err := table.Source(remote); err != nil || src != host.Addr {
		t.Errorf("got %v, %v; want %v", src, err, host.Addr)
	}
	if _, err := table.Source(remote.Next()); !errors.Is(err, unix.ENETUNREACH) {
		t.Errorf("with no route: %v", err)
	}
}
