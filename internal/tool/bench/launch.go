package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi"
)

const hydraProgram = "mpiexec.hydra"

// A LaunchReport has median times in seconds, from a launcher's start to its exit.
type LaunchReport struct {
	Hosts     int           `json:"hosts"`
	Login     time.Duration `json:"login_ns"`
	RingRanks int           `json:"ring_ranks"`
	Rounds    int           `json:"rounds"`
	PMI       LaunchTimes   `json:"pmi"`  // The ranks pass the launcher's barrier.
	Join      LaunchTimes   `json:"join"` // They also open endpoints, connect, and pass xnic's barrier.
	Ring      float64       `json:"ring_seconds"`
}

// LaunchTimes holds one program's time under each launcher.
type LaunchTimes struct {
	Tree  float64 `json:"tree_seconds"`
	Flat  float64 `json:"flat_seconds"`
	Hydra float64 `json:"hydra_seconds,omitempty"` // zero if it is not installed
}

// What the ranks of a timed job do.
const (
	fenceTask   = "fence"
	barrierTask = "barrier"
	ringTask    = "ring"
)

// A launch is one way to start a job.
type launch struct {
	launcher, task string
	ranks          int
	median         *float64 // the field of the report
}

func (l launch) String() string { return l.launcher + ", " + l.task }

// Launch times jobs in a lab whose remote shell is as slow as a real one. The launchers run on
// an extra host, so each of the job's hosts costs a login.
func Launch(h *Harness) (fmt.Stringer, error) {
	if h.Hosts < 1 || h.RingRanks < 1 || h.Login < 0 {
		return nil, errors.New("hosts, ranks and rounds must be above zero, and the login's time not below")
	}
	if err := h.openLab(lab.Config{Hosts: 1 + h.Hosts}); err != nil {
		return nil, err
	}
	head := h.lab.Hosts[0]
	hosts := hostList(h.lab.Hosts[1:])
	launchers := map[string][]string{
		"tree":  {h.self, "run", "--rsh", h.shell, "--hosts", hosts},
		"flat":  {h.self, "run", "--rsh", h.shell, "--hosts", hosts, "--flat"},
		"Hydra": {hydraProgram, "-launcher", "rsh", "-launcher-exec", h.shell, "-hosts", hosts, "-localhost", head.Addr.String()},
	}
	r := &LaunchReport{Hosts: h.Hosts, Login: h.Login, RingRanks: h.RingRanks, Rounds: h.Rounds}
	launches := []launch{
		{launcher: "tree", task: ringTask, ranks: h.RingRanks, median: &r.Ring},
		{launcher: "tree", task: fenceTask, ranks: h.Hosts, median: &r.PMI.Tree},
		{launcher: "flat", task: fenceTask, ranks: h.Hosts, median: &r.PMI.Flat},
		{launcher: "Hydra", task: fenceTask, ranks: h.Hosts, median: &r.PMI.Hydra},
		{launcher: "tree", task: barrierTask, ranks: h.Hosts, median: &r.Join.Tree},
		{launcher: "flat", task: barrierTask, ranks: h.Hosts, median: &r.Join.Flat},
		{launcher: "Hydra", task: barrierTask, ranks: h.Hosts, median: &r.Join.Hydra},
	}
	rounds, err := alternate(h, launches, func(l launch) (float64, error) {
		argv := slices.Concat(launchers[l.launcher], []string{"-n", strconv.Itoa(l.ranks), h.self, "bench", RankCommand, l.task})
		start := time.Now()
		p, err := h.run(placement{host: head}, nil, argv...)
		took := time.Since(start)
		if errors.Is(err, exec.ErrNotFound) {
			return 0, absence("it is not installed")
		}
		if want := launchOutput(l.task, l.ranks); err == nil && p.stdout.String() != want {
			err = fmt.Errorf("the job printed %q, not %q", &p.stdout, want)
		}
		return took.Seconds(), err
	})
	for i, seconds := range rounds {
		*launches[i].median = summarize(seconds)
	}
	return r, err
}

// launchOutput is what rank 0 prints. The number exposes a launcher that starts many jobs of one rank.
func launchOutput(task string, ranks int) string { return fmt.Sprintf("%s of %d\n", task, ranks) }

// RankCommand is the subcommand of xnic bench that calls LaunchRank.
const RankCommand = "rank"

// LaunchRank is a rank of a job that Launch starts.
func LaunchRank(ctx context.Context, task string, out io.Writer) error {
	if task == fenceTask {
		return fence(ctx, out)
	}
	job, err := xnic.Join(ctx, xnic.Config{})
	if err != nil {
		return err
	}
	ranks := job.Size()
	if task == ringTask {
		ranks, err = passToken(ctx, job)
	} else {
		err = job.Barrier(ctx)
	}
	if err != nil {
		return err // Close would wait for the others. The launcher ends them.
	}
	if job.Rank() == 0 {
		_, err = io.WriteString(out, launchOutput(task, ranks))
	}
	return errors.Join(err, job.Close())
}

// fence passes the launcher's own barrier, and opens no endpoint.
func fence(ctx context.Context, out io.Writer) error {
	launcher, err := pmi.Connect(ctx)
	if err != nil {
		return err
	}
	err = launcher.Barrier(ctx)
	if err == nil && launcher.Rank() == 0 {
		_, err = io.WriteString(out, launchOutput(fenceTask, launcher.Size()))
	}
	return errors.Join(err, launcher.Finalize(ctx))
}

// passToken sends a token once round the ring, and returns the hops that it has made.
func passToken(ctx context.Context, job *xnic.Job) (hops int, err error) {
	token := make([]byte, 4)
	pass := func() error {
		binary.BigEndian.PutUint32(token, uint32(hops+1))
		return job.Send(ctx, (job.Rank()+1)%job.Size(), 0, token)
	}
	if job.Rank() == 0 {
		if err := pass(); err != nil {
			return 0, err
		}
	}
	if _, err := job.Recv(ctx, (job.Rank()+job.Size()-1)%job.Size(), 0, token); err != nil {
		return 0, err
	}
	hops = int(binary.BigEndian.Uint32(token))
	if job.Rank() != 0 {
		err = pass()
	}
	return hops, err
}

// String returns the report as a table.
func (r LaunchReport) String() string {
	t := table{format: "%16s  %8s %7s  %8s %7s"}
	t.printf("A rank on each of %d lab hosts starts, passes a barrier and exits.\n", r.Hosts)
	t.printf("A login takes %v, and each host makes one at a time.\n\n", r.Login)
	t.printf("%34s %17s\n", "PMI barrier", "Join and Barrier")
	t.row("launcher", "seconds", "÷ tree", "seconds", "÷ tree")
	row := func(name string, pmi, join float64) {
		t.row(name, pmi, factor(ratio(pmi, r.PMI.Tree)), join, factor(ratio(join, r.Join.Tree)))
	}
	row("xnic run", r.PMI.Tree, r.Join.Tree)
	row("xnic run --flat", r.PMI.Flat, r.Join.Flat)
	row(hydraProgram, r.PMI.Hydra, r.Join.Hydra)
	t.printf("\n%d ranks on those hosts start, pass a token round a ring and exit in %s s.\n", r.RingRanks, figure(r.Ring))
	t.printf("Rounds: %d. Figures are medians, and a dash marks a launcher that is not installed.\n", r.Rounds)
	return t.String()
}
