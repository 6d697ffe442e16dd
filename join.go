package xnic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/xnic-net/xnic/internal/address"
	"github.com/xnic-net/xnic/internal/bootstrap"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/pmi"
	"github.com/xnic-net/xnic/proto/link"
)

// Join makes the process a rank of the job that its launcher has started. With no launcher it is
// the only rank of a job. A process can join once.
//
// A launcher that speaks PMI needs no set-up: xnic run, MPICH's mpiexec, or srun --mpi=pmi2. Under
// plain srun, Open MPI's mpirun, Kubernetes or a script, the ranks meet at XNIC_RENDEZVOUS with the
// key in XNIC_KEY_FILE. Their ranks and number are the launcher's, or XNIC_RANK and XNIC_SIZE.
//
// Join returns when every rank has called it. If one cannot join, all get its reason.
// Connections are made when they are first used. A job on one host touches no NIC.
func Join(ctx context.Context, config Config) (*Job, error) {
	launcher, err := pmi.Connect(ctx)
	switch {
	case errors.Is(err, pmi.ErrNoLauncher):
		return joinWithoutPMI(ctx, config, os.Getenv)
	case err != nil:
		return nil, fmt.Errorf("xnic: join the job: %w", err)
	}
	return joinThrough(ctx, config, launcher)
}

func joinThrough(ctx context.Context, config Config, launcher *pmi.Client) (*Job, error) {
	config.InJob = true
	job, err := join(ctx, config, launcher)
	if err == nil {
		job.launcher = launcher
		return job, nil
	}
	// A launcher kills a job that drops its connection, maybe before the error is printed.
	if _, agreed := errors.AsType[bootstrap.Failure](err); agreed {
		_ = launcher.Finalize(ctx) // the first error is the one to report
	}
	_ = launcher.Close()
	return nil, err
}

func join(ctx context.Context, config Config, store bootstrap.Store) (*Job, error) {
	request, port := config.bootstrapRequest(ctx)
	if store.Rank() == 0 && request.Err == nil {
		request.Err = config.loadProfile()
		request.Profile = config.profile
	}

	var e *Endpoint
	ranks, err := bootstrap.Join(ctx, store, request, func(given bootstrap.Assignment) (_ netip.AddrPort, err error) {
		if given.Addr.IsLoopback() && !request.Addr.IsValid() && config.Device == DeviceNode {
			config.Device = DeviceAuto // The manager would have nothing to carry.
		}
		e, err = openRank(&config, given, port, store.Rank())
		if err != nil {
			return netip.AddrPort{}, err
		}
		// Ranks that learn the addresses first may dial at once. The lock holds them off until they can be numbered.
		e.driver.Lock()
		return e.stack.Addr(), nil
	})
	if err != nil {
		if e != nil {
			e.driver.Unlock()
			_ = e.Close() // It has sent nothing.
		}
		return nil, secret.Hide(joinError(err))
	}
	e.stack.JoinJob(ranks.Addrs)
	e.driver.Unlock()

	e.serveStats(config.Logger)
	peers := make([]int, len(ranks.Addrs))
	for rank := range peers {
		peers[rank] = rank
	}
	methods := chooser{forced: config.forced, agree: config.CheckCollectives, profile: config.profile}
	all := newGroup(e, 0, peers, ranks.Hosts, store.Rank(), methods)
	return &Job{Endpoint: e, Group: all, retireAfter: config.dialTimeout}, nil
}

// openRank opens the endpoint of a rank.
func openRank(config *Config, given bootstrap.Assignment, port uint16, rank int) (*Endpoint, error) {
	config.keys = []link.Key{link.Key(given.Key)}
	config.profile = given.Profile
	config.LocalRanks = given.LocalRanks
	resources, err := openHost(config, []netip.AddrPort{netip.AddrPortFrom(given.Addr, port)}, rank)
	if err != nil {
		return nil, err
	}
	if given.Addr.IsLoopback() && config.Device == DeviceAuto {
		resources.Reason = "all ranks are on one host, which needs no NIC"
	}
	return newEndpoint(config, resources)
}

func joinError(err error) error {
	if strings.HasPrefix(err.Error(), "xnic: ") {
		return err
	}
	return fmt.Errorf("xnic: join the job: %w", err)
}

// bootstrapRequest completes the configuration of a rank, and returns what that says of its address and key.
func (c *Config) bootstrapRequest(ctx context.Context) (request bootstrap.Request, port uint16) {
	c.Interface = cmp.Or(c.Interface, os.Getenv(interfaceVariable))
	if err := c.complete(); err != nil {
		return bootstrap.Request{Err: err}, 0
	}
	if len(c.ExtraKeys) > 0 {
		return bootstrap.Request{Err: errJobKey}, 0
	}
	addrs, err := address.Resolve(ctx, c.Addr)
	if err != nil {
		return bootstrap.Request{Err: err}, 0
	}
	request = bootstrap.Request{Interface: c.Interface, Key: c.Key, Exclusive: c.Device == DeviceDPDK}
	switch {
	case !addrs[0].Addr().IsUnspecified():
		request.Addr = addrs[0].Addr()
	case c.Device == DeviceDPDK:
		request.Addr, request.Err = address.OfDPDKPort()
	default:
		request.Addr = c.bareManager()
	}
	return request, addrs[0].Port()
}
