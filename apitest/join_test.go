package apitest

import (
	"context"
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

func TestEveryRankLearnsWhyOneCannotJoin(t *testing.T) {
	for want, odd := range map[string]xnic.Config{
		"tin-can":           {Device: "tin-can"},
		"Config.Key differ": {Key: testKey},
		"192.0.2.1":         {Addr: "192.0.2.1:0"},
	} {
		l := newLauncher(t, 3)
		_, errs := l.join(func(rank int) xnic.Config { return []xnic.Config{{}, {}, odd}[rank] }, here)
		wantMention(t, errs[0], "rank 2 cannot join", want)
		wantMention(t, errs[1], "rank 2 cannot join", want)
		wantMention(t, errs[2], want)
		for _, served := range l.served {
			check(t, served())
		}
	}
}

func TestEveryRankLearnsThatOneHasNoEngine(t *testing.T) {
	_, errs := newLauncher(t, 2).join(func(rank int) xnic.Config { return []xnic.Config{{}, {EngineCPUs: []int{1000}}}[rank] }, here)
	wantMention(t, errs[0], "rank 1 cannot join", "EngineCPUs")
	wantMention(t, errs[1], "EngineCPUs")
}

func TestFourBarriersLetARankSendAsSoonAsItHasJoined(t *testing.T) {
	const size = 8
	l, ctx := newLauncher(t, size), after(t, patience)
	l.joined = func(job *xnic.Job) error { return exchangeWithNext(ctx, job) }
	jobs, errs := l.join(same(xnic.Config{}), here)
	check(t, errors.Join(errs...))
	wantEqual(t, "the number of barriers", l.fences.Load(), 4)
	for _, job := range jobs {
		if s := job.Stats(); s.Shared.Received == 0 || s.Link.PacketsSent > 0 {
			t.Errorf("rank %d missed the shared memory: %+v", job.Rank(), s)
		}
	}
}

func TestALauncherWithoutPMIIsNotTakenForNone(t *testing.T) {
	t.Setenv("SLURM_STEP_NUM_TASKS", "4")
	wantMention(t, errorOf(xnic.Join(t.Context(), xnic.Config{})), "--mpi=pmi2")
}

func TestEachJobHasAKeyOfItsOwn(t *testing.T) {
	config := xnic.Config{Key: testKey}
	first, second, ctx := newJob(t, 2, config), newJob(t, 2, config), after(t, patience)
	check(t, first[0].Send(ctx, 1, 1, nil))
	wantError(t, errorOf(first[0].Connect(ctx, second[1].Addr())), xnic.ErrWrongKey)
	wantError(t, errorOf(open(t, config).Connect(ctx, second[1].Addr())), xnic.ErrWrongKey)
}

// labJob has ranks join on the hosts that placement names.
func labJob(t *testing.T, l *lab.Lab, config xnic.Config, placement ...int) ([]*xnic.Job, []error) {
	return newLauncher(t, len(placement)).join(same(config), func(rank int, join func() error) error {
		return l.Hosts[placement[rank]].Do(join)
	})
}

func TestAJobOnOneHostTouchesNoNIC(t *testing.T) {
	l := labtest.New(t, lab.Config{})
	jobs, errs := labJob(t, l, xnic.Config{Interface: "eth0"}, 0, 0)
	check(t, errors.Join(errs...))
	for _, job := range jobs {
		wantEqual(t, "the interface", job.Info().Interface, "lo")
	}
	onEach(t, jobs, (*xnic.Job).Close)
}

func TestWithoutAManagerRanksWithoutAQueueUseUDP(t *testing.T) {
	l, ctx := labtest.New(t, lab.Config{}), after(t, patience)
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
		case info.Device != xnic.DeviceUDP || !strings.Contains(info.Reason, "no free queue") || !strings.Contains(info.Reason, "no node manager"):
			t.Errorf("rank %d uses %v, with %+v", rank, info, job.Stats().Device)
		}
	}
	wantEqual(t, "the number of ranks on AF_XDP, by host", fmt.Sprint(onXDP), "map[0:1 1:1]")
}

func exchangeWithNext(ctx context.Context, job *xnic.Job) error {
	if err := job.Send(ctx, (job.Rank()+1)%job.Size(), 1, nil); err != nil {
		return err
	}
	return errorOf(job.Recv(ctx, (job.Rank()+job.Size()-1)%job.Size(), 1, nil))
}

// addNetwork gives a host an interface that leads nowhere, with an address.
func addNetwork(t *testing.T, h *lab.Host, name, address string) {
	labtest.Do(t, h, func() error {
		link := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: name + "-end"}
		addr, err := netlink.ParseAddr(address)
		return errors.Join(err, netlink.LinkAdd(link), netlink.AddrAdd(link, addr), netlink.LinkSetUp(link))
	})
}

func TestTheInterfaceIsChosenByRouteOrByName(t *testing.T) {
	l := labtest.New(t, lab.Config{Hosts: 3})
	for i, h := range l.Hosts {
		addNetwork(t, h, "docker0", "172.17.0.1/16")
		addNetwork(t, h, "own", fmt.Sprintf("192.168.%d.1/24", i))
		if i < 2 {
			addNetwork(t, h, "partial", fmt.Sprintf("192.168.99.%d/24", i+1))
		}
	}
	for choice, want := range map[string]string{"": "10.77.0.0/16", "own": "192.168.0.0/22", "192.168.0.0/22": "192.168.0.0/22"} {
		jobs, errs := labJob(t, l, xnic.Config{Interface: choice, Device: xnic.DeviceUDP}, 0, 1, 2, 0)
		check(t, errors.Join(errs...))
		for _, job := range jobs {
			if !netip.MustParsePrefix(want).Contains(netip.MustParseAddrPort(job.Addr()).Addr()) {
				t.Errorf("with the choice %q rank %d has %s, want one in %s", choice, job.Rank(), job.Addr(), want)
			}
		}
	}
	_, errs := labJob(t, l, xnic.Config{Interface: "partial"}, 0, 1, 2)
	for _, err := range errs {
		wantMention(t, err, "XNIC_IFACE", "no interface")
	}
}
