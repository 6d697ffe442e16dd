package hwtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi"
)

var joinJob = newRole("joinJob", func(a *agent, _ none) (_ none, err error) {
	a.job, err = xnic.Join(a.ctx, xnic.Config{Device: xnic.DeviceXDP})
	if err == nil {
		a.Endpoint = a.job.Endpoint
	}
	return none{}, err
})

// A collectiveLoop is a run of collectives that only an error ends.
type collectiveLoop struct {
	Algorithms string
	Count      int // numbers in a block
	Victim     int
}

// runCollectives stops at its first error, as programs do, and then meets the other survivors.
var runCollectives = newRole("runCollectives", func(a *agent, d collectiveLoop) (none, error) {
	job := a.job
	colour := 0
	if job.Rank() == d.Victim {
		colour = -1
	}
	survivors, err := job.Split(a.ctx, colour, 0)
	err = errors.Join(err, job.Force(d.Algorithms))
	if err != nil {
		return none{}, fmt.Errorf("before the loop: %s", err.Error())
	}
	ones := slices.Repeat([]int64{1}, d.Count*job.Size())
	sums := make([]int64, d.Count*job.Size())
	for round := 0; err == nil; round++ {
		if round == 3 && job.Rank() == d.Victim {
			// It dies with its first messages sent.
			_, _, _ = xnic.StartAllreduce(job.Group, ones, sums, xnic.Sum).Test() // only to drive it
			return none{}, syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		err = xnic.Allreduce(a.ctx, job.Group, ones, sums, xnic.Sum)
		if err != nil {
			break
		}
		if slices.Min(sums) != int64(job.Size()) || slices.Max(sums) != int64(job.Size()) {
			return none{}, fmt.Errorf("round %d gave a wrong sum", round)
		}
		err = job.Alltoall(a.ctx, xnic.Bytes(ones), xnic.Bytes(sums))
	}
	if s := job.Stats().Device; s.XDPSent == 0 || s.XDPReceived == 0 {
		return none{}, fmt.Errorf("AF_XDP carried nothing: %+v", s)
	}
	if late := survivors.Barrier(a.ctx); late != nil {
		return none{}, fmt.Errorf("among the survivors: %s", late.Error())
	}
	return none{}, err
})

// spawnJob has an agent on each host join a job, under a launcher that kills nobody.
func spawnJob(t *testing.T, hosts []*host) (ranks []*process) {
	ranks = spawnRanks(t, hosts)
	var joins []func() (none, error)
	for _, p := range ranks {
		joins = append(joins, joinJob.start(p, none{}))
	}
	for _, joined := range joins {
		check(t, errorOf(joined()))
	}
	return ranks
}

// spawnRanks starts those agents, which have yet to join.
func spawnRanks(t *testing.T, hosts []*host) (ranks []*process) {
	var server *pmi.Server
	server = pmi.NewServer(pmi.ServerConfig{Name: "test", Size: len(hosts), LocalRanks: len(hosts), Fence: func(puts []pmi.Pair) {
		server.Release(puts)
	}})
	t.Cleanup(server.Close)
	for rank, h := range hosts {
		ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		check(t, errors.Join(err, syscall.SetNonblock(ends[0], true)))
		near, far := os.NewFile(uintptr(ends[0]), "pmi"), os.NewFile(uintptr(ends[1]), "pmi")
		go func() { _ = server.Serve(rank, near) }() // no rank says goodbye
		launched := host{addr: h.addr, agent: h.agent, start: func(cmd *exec.Cmd) error {
			defer far.Close()
			cmd.ExtraFiles = []*os.File{far}
			cmd.Env = append(cmd.Env, "PMI_FD=3", fmt.Sprint("PMI_RANK=", rank), fmt.Sprint("PMI_SIZE=", len(hosts)))
			return h.start(cmd)
		}}
		ranks = append(ranks, launched.spawn(t))
	}
	return ranks
}

func TestARankKilledInACollectiveHangsNobody(t *testing.T) {
	for _, d := range []collectiveLoop{
		{Algorithms: "allreduce=recursive-doubling,alltoall=bruck", Count: 1, Victim: 3},
		{Algorithms: "allreduce=ring,alltoall=pairwise", Count: 8 << 10, Victim: 0},
	} {
		t.Run(d.Algorithms, func(t *testing.T) {
			_, hosts := labHosts(t, lab.Config{Hosts: 5})
			ranks := spawnJob(t, hosts)
			var ends []func() (none, error)
			for _, p := range ranks {
				ends = append(ends, runCollectives.start(p, d))
			}
			for rank, ended := range ends {
				if err := errorOf(ended()); rank != d.Victim {
					wantError(t, err, xnic.ErrPeerLost, fmt.Sprintf(" %d ", d.Victim))
				}
			}
			wantMention(t, fmt.Sprint(ranks[d.Victim].stop()), "killed")
		})
	}
}

// sumRanks joins a job as the environment says, and adds up the ranks. The tests of DPDK
// have agents that are built without it play this.
var sumRanks = newRole("sumRanks", func(a *agent, _ none) (_ xnic.Info, err error) {
	a.job, err = xnic.Join(a.ctx, xnic.Config{})
	if err != nil {
		return xnic.Info{}, err
	}
	a.Endpoint = a.job.Endpoint
	sum := make([]int64, 1)
	size := int64(a.job.Size())
	err = xnic.Allreduce(a.ctx, a.job.Group, []int64{int64(a.job.Rank())}, sum, xnic.Sum)
	if err == nil && sum[0] != size*(size-1)/2 {
		err = fmt.Errorf("the sum of %d ranks is %d", size, sum[0])
	}
	return a.Info(), err
})
