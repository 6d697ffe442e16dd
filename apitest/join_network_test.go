package apitest

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// The only IPv4 address is that of a container runtime's bridge, which leads nowhere.
func TestAJobOnIPv6TakesAFXDP(t *testing.T) {
	l, ctx := labtest.New(t, lab.Config{IPv6: true}), after(t, patience)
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
}
