package xnic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/internal/bootstrap"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/pmi"
)

// Join makes the process a rank of the job that its launcher has started: xnic run,
// or any other that speaks PMI, such as MPICH's mpiexec and srun --mpi=pmi2. With no
// launcher it is the only rank of a job. A process can join once.
//
// Join returns when every rank has called it. If one cannot join, all get its reason.
// Connections are made when they are first used. A job on one host touches no NIC.
func Join(ctx context.Context, config Config) (*Job, error) {
	launcher, err := pmi.Connect(ctx)
	switch {
	case errors.Is(err, pmi.ErrNoLauncher):
		if err := checkAlone(); err != nil {
			return nil, err
		}
		return join(ctx, config, bootstrap.Alone())
	case err != nil:
		return nil, fmt.Errorf("xnic: join the job: %w", err)
	}
	return joinThrough(ctx, config, launcher)
}

// checkAlone keeps a launcher that speaks no PMI-1 from starting many jobs of one rank.
func checkAlone() error {
	for _, launcher := range []struct{ size, remedy string }{
		{"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun speaks only PMIx; use xnic run"},
		{"SLURM_STEP_NUM_TASKS", "give srun --mpi=pmi2"},
	} {
		if size, _ := strconv.Atoi(os.Getenv(launcher.size)); size > 1 {
			return fmt.Errorf("xnic: join the job: %s says that it has %d ranks, but no PMI connection leads to them: %s, or unset that variable for a job of one",
				launcher.size, size, launcher.remedy)
		}
	}
	return nil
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
	wish, port := config.wish(ctx)
	if store.Rank() == 0 && wish.Trouble == nil {
		wish.Trouble = config.loadProfile()
		wish.Profile = config.profile
	}
	var e *Endpoint
	roster, err := bootstrap.Join(ctx, store, wish, func(seat bootstrap.Seat) (_ netip.AddrPort, err error) {
		if seat.Addr.IsLoopback() && !wish.Addr.IsValid() && config.Device == DeviceNode {
			config.Device = DeviceAuto // the manager would have nothing to carry
		}
		if e, err = takeSeat(&config, seat, port, store.Rank()); err != nil {
			return netip.AddrPort{}, err
		}
		e.lock() // those who get the roster first must wait until we can number them
		return e.addr, nil
	})
	if err != nil {
		if e != nil {
			e.unlock()
			_ = e.Close() // it has sent nothing
		}
		return nil, secret.Hide(joinError(err))
	}
	e.stack.Band(roster.Addrs)
	e.unlock()
	e.light(&config, store.Rank())
	peers := make([]int, len(roster.Addrs))
	for rank := range peers {
		peers[rank] = rank
	}
	all := newGroup(e, 0, peers, roster.Hosts, store.Rank(), chooser{forced: config.forced, agree: config.CheckCollectives, profile: config.profile})
	return &Job{Endpoint: e, Group: all, patience: config.dialTimeout}, nil
}

// takeSeat opens the endpoint of a rank.
func takeSeat(config *Config, seat bootstrap.Seat, port uint16, rank int) (*Endpoint, error) {
	config.Key, config.profile = seat.Key, seat.Profile
	o, err := openDevice(config, netip.AddrPortFrom(seat.Addr, port), seat.Ranks)
	if err != nil {
		return nil, err
	}
	if err := o.record(config, rank); err != nil {
		return nil, errors.Join(err, o.close())
	}
	if seat.Addr.IsLoopback() && config.Device == DeviceAuto {
		o.info.Reason = "all ranks are on one host, which needs no NIC"
	}
	return newEndpoint(config, o)
}

func joinError(err error) error {
	if strings.HasPrefix(err.Error(), "xnic: ") {
		return err
	}
	return fmt.Errorf("xnic: join the job: %w", err)
}

// wish completes the configuration of a rank, and returns what it says of its address.
func (c *Config) wish(ctx context.Context) (wish bootstrap.Wish, port uint16) {
	c.Interface = cmp.Or(c.Interface, os.Getenv(interfaceVariable))
	if wish.Trouble = c.complete(); wish.Trouble != nil {
		return wish, 0
	}
	addrs, err := resolve(ctx, c.Addr)
	if err != nil {
		return bootstrap.Wish{Trouble: err}, 0
	}
	wish.Interface, wish.Key, wish.Exclusive = c.Interface, c.Key, c.Device == DeviceDPDK
	switch {
	case !addrs[0].Addr().IsUnspecified():
		wish.Addr = addrs[0].Addr()
	case c.Device == DeviceDPDK:
		wish.Addr, wish.Trouble = dpdkAddress()
	case c.Device == DeviceNode:
		wish.Addr = c.bareManager()
	}
	return wish, addrs[0].Port()
}
