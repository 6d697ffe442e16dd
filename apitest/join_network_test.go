//go:build linux && !portable

package apitest

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The only IPv4 address is that of a container runtime's bridge, which leads nowhere.
func TestAJobOnIPv6TakesAFXDP(t *testing.T) {
	outsideTable(t, "it is about the device and address that a rank picks", func(t *T) {
		l := labtest.New(t, lab.Config{IPv6: true})
		ctx := after(t, waitLimit)
		for _, h := range l.Hosts {
			addNetwork(t, h, "docker0", "172.17.0.1/16")
		}
		jobs, errs := labJob(t, l, xnic.Config{}, 0, 1)
		check(t, errors.Join(errs...))
		onEach(t, jobs, func(job *xnic.Job) (err error) {
			for i := 0; i < 500 && err == nil; i++ {
				err = job.Barrier(ctx)
			}
			return errors.Join(err, job.Close())
		})
		for rank, job := range jobs {
			wantEqual(t, "the address", netip.MustParseAddrPort(job.Addr()).Addr(), l.Hosts[rank].Addr)
			if s := job.Stats().Device; s.XDPSent <= s.KernelSent || s.XDPReceived <= s.KernelReceived {
				t.Errorf("rank %d uses %v, with %+v", rank, job.Info(), s)
			}
		}
	})
}

// labJob has ranks join on the hosts that placement names.
func labJob(t *T, l *lab.Lab, config xnic.Config, placement ...int) ([]*xnic.Job, []error) {
	launcher := newLauncher(t, len(placement))
	t.network = func(rank int) site { return asConfigured(l.Hosts[placement[rank]]) }
	return launcher.join(same(config))
}

func TestAJobOnOneHostTouchesNoNIC(t *testing.T) {
	outsideTable(t, "it is about the device and address that a rank picks", func(t *T) {
		l := labtest.New(t, lab.Config{})
		jobs, errs := labJob(t, l, xnic.Config{Interface: "eth0"}, 0, 0)
		check(t, errors.Join(errs...))
		for _, job := range jobs {
			wantEqual(t, "the interface", job.Info().Interface, "lo")
		}
		onEach(t, jobs, (*xnic.Job).Close)
	})
}

func TestWithoutAManagerRanksWithoutAQueueUseUDP(t *testing.T) {
	outsideTable(t, "it is about the device and address that a rank picks", func(t *T) {
		l := labtest.New(t, lab.Config{})
		ctx := after(t, waitLimit)
		jobs, errs := labJob(t, l, xnic.Config{NodeSocket: filepath.Join(t.TempDir(), "none")}, 0, 1, 0, 1)
		check(t, errors.Join(errs...))
		onEach(t, jobs, func(job *xnic.Job) (err error) {
			for i := 0; i < 50 && err == nil; i++ {
				err = exchangeWithNext(ctx, job) // which is on the other host
			}
			return errors.Join(err, job.Close())
		})
		onXDP := map[int]int{}
		for rank, job := range jobs {
			wantEqual(t, "the host", job.Host(rank), rank%2)
			switch info := job.Info(); {
			case info.Device == xnic.DeviceXDP && job.Stats().Device.XDPReceived > 0:
				onXDP[job.Host(rank)]++
			case info.Device != xnic.DeviceUDP || !strings.Contains(info.Reason, "no free queue") ||
				!strings.Contains(info.Reason, "no node manager"):
				t.Errorf("rank %d uses %v, with %+v", rank, info, job.Stats().Device)
			}
		}
		wantEqual(t, "the number of ranks on AF_XDP, by host", fmt.Sprint(onXDP), "map[0:1 1:1]")
	})
}

// addNetwork gives a host an interface that leads nowhere, with an address.
func addNetwork(t testing.TB, h *lab.Host, name, address string) {
	labtest.Do(t, h, func() error {
		link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: name + "-end"}
		addr, err := netlink.ParseAddr(address)
		return errors.Join(err, netlink.LinkAdd(link), netlink.AddrAdd(link, addr), netlink.LinkSetUp(link))
	})
}

func TestTheInterfaceIsChosenByRouteOrByName(t *testing.T) {
	outsideTable(t, "it is about the device and address that a rank picks", func(t *T) {
		l := labtest.New(t, lab.Config{Hosts: 3})
		for i, h := range l.Hosts {
			addNetwork(t, h, "docker0", "172.17.0.1/16")
			addNetwork(t, h, "own", fmt.Sprintf("192.168.%d.1/24", i))
			if i < 2 {
				addNetwork(t, h, "partial", fmt.Sprintf("192.168.99.%d/24", i+1))
			}
		}
		for choice, want := range map[string]string{"": "10.77.0.0/16", "own": "192.168.0.0/22", "192.168.0.0/22": "192.168.0.0/22"} {
			wantSubnet(t, l, choice, want)
		}
		_, errs := labJob(t, l, xnic.Config{Interface: "partial"}, 0, 1, 2)
		for _, err := range errs {
			wantMention(t, err, "XNIC_IFACE", "no interface")
		}
	})
}

// wantSubnet checks that a job joins, with every rank in a subnet.
func wantSubnet(t *T, l *lab.Lab, choice, subnet string) {
	t.Helper()
	jobs, errs := labJob(t, l, xnic.Config{Interface: choice, Device: xnic.DeviceUDP}, 0, 1, 2, 0)
	check(t, errors.Join(errs...))
	for _, job := range jobs {
		if !netip.MustParsePrefix(subnet).Contains(netip.MustParseAddrPort(job.Addr()).Addr()) {
			t.Errorf("with the choice %q rank %d has %s, want one in %s", choice, job.Rank(), job.Addr(), subnet)
		}
	}
}

func TestAJobTakesTheFirstListedNetworkThatAllHostsHave(t *testing.T) {
	outsideTable(t, "it is about the address that a rank picks", func(t *T) {
		l := labtest.New(t, lab.Config{Hosts: 3})
		for i, h := range l.Hosts {
			addNetwork(t, h, "docker0", "172.17.0.1/16")
			addNetwork(t, h, "routed", fmt.Sprintf("192.168.%d.1/24", i))
			addNetwork(t, h, fmt.Sprint("fast", i), fmt.Sprintf("192.168.50.%d/24", i+1))
			if i < 2 {
				addNetwork(t, h, "partial", fmt.Sprintf("192.168.99.%d/24", i+1))
			}
		}
		wantSubnet(t, l, "routed,eth0", "192.168.0.0/22")
		wantSubnet(t, l, "eth0,routed", "10.77.0.0/16")
		wantSubnet(t, l, "missing, docker0, partial, 192.168.0.0/22, eth0", "192.168.0.0/22")
		wantSubnet(t, l, "fast2,fast1,fast0,eth0", "192.168.50.0/24")
		wantSubnet(t, l, "192.168.0.1,192.168.1.1,192.168.2.1", "192.168.0.0/22")
		_, errs := labJob(t, l, xnic.Config{Interface: "eth0,10.0.0.0/33"}, 0, 1)
		wantError(t, errs[0], xnic.ErrInvalid)
		wantMention(t, errs[0], "XNIC_IFACE", "10.0.0.0/33")
	})
}

// A Kubernetes node holds the address of every service, and IPv4 addresses come before the one that joins the hosts.
func TestAJobFindsItsNetworkBehindManyAddresses(t *testing.T) {
	outsideTable(t, "it is about the address that a rank picks", func(t *T) {
		l := labtest.New(t, lab.Config{Hosts: 3, IPv6: true})
		for _, h := range l.Hosts {
			for i := range 40 {
				addNetwork(t, h, fmt.Sprint("bridge", i), fmt.Sprintf("172.17.%d.1/24", i))
			}
			for i := range 1000 {
				check(t, h.AddAddr("bridge0", netip.MustParsePrefix(fmt.Sprintf("10.96.%d.%d/32", i/250, i%250+1))))
			}
		}
		subnet := netip.PrefixFrom(l.Hosts[0].Addr, 64).String()
		wantSubnet(t, l, "", subnet)
		wantSubnet(t, l, "bridge0,eth0", subnet)
	})
}
