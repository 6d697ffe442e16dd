package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const hydraProgram = "mpiexec.hydra"

// LaunchConfig describes the cluster that Launch starts jobs on.
type LaunchConfig struct {
	Hosts     int           `json:"hosts"`
	Login     time.Duration `json:"login_ns"`
	RingRanks int           `json:"ring_ranks"`
	Rounds    int           `json:"rounds"`
	Progress  io.Writer     `json:"-"`
}

// A LaunchReport has median times in seconds, from a launcher's start to its exit.
type LaunchReport struct {
	LaunchConfig
	// In PMI the ranks pass the launcher's barrier. In Join they also open endpoints,
	// connect, and pass xnic's.
	PMI  LaunchTimes `json:"pmi"`
	Join LaunchTimes `json:"join"`
	Ring float64     `json:"ring_seconds"`
}

// LaunchTimes holds one program's time under each launcher.
type LaunchTimes struct {
	Tree  float64 `json:"tree_seconds"`
	Flat  float64 `json:"flat_seconds"`
	Hydra float64 `json:"hydra_seconds,omitempty"` // zero if it is not installed
}

// A launch is one way to start a job.
type launch struct {
	name   string
	argv   []string
	output string   // what the job prints if it works
	median *float64 // where the result goes
}

// Launch times jobs in a lab whose remote shell is as slow as a real one. The launchers
// run on a further host, so each of the job's hosts costs a login. self is the xnic
// command, and rank a command line that calls LaunchRank with the word that follows it.
func Launch(ctx context.Context, cfg LaunchConfig, self string, rank []string) (LaunchReport, error) {
	if cfg.Hosts < 1 || cfg.RingRanks < 1 || cfg.Rounds < 1 || cfg.Login < 0 {
		return LaunchReport{}, errors.New("hosts, ranks and rounds must be above zero, and the login's time not below")
	}
	l, err := lab.New(lab.Config{Hosts: 1 + cfg.Hosts})
	if err != nil {
		return LaunchReport{}, err
	}
	defer l.Close()
	report := LaunchReport{LaunchConfig: cfg}
	launches, err := report.plan(l, self, rank)
	if err != nil {
		return LaunchReport{}, err
	}
	seconds := make([][]float64, len(launches))
	for round := range cfg.Rounds {
		for _, i := range rotation(round, len(launches)) {
			fmt.Fprintf(cfg.Progress, "round %d of %d: %s\n", round+1, cfg.Rounds, launches[i].name)
			took, err := launches[i].time(ctx, l.Hosts[0])
			if err != nil {
				return LaunchReport{}, fmt.Errorf("%s: %w", launches[i].name, err)
			}
			seconds[i] = append(seconds[i], took.Seconds())
		}
	}
	for i, each := range launches {
		*each.median = middle(seconds[i])
	}
	return report, nil
}

// plan returns the launches that fill the report. All use the same shell and program.
func (r *LaunchReport) plan(l *lab.Lab, self string, rank []string) ([]launch, error) {
	shell, err := l.ShellProgram(l.SlowShell(self, r.Login))
	if err != nil {
		return nil, err
	}
	var addrs []string
	for _, h := range l.Hosts[1:] {
		addrs = append(addrs, h.Addr.String())
	}
	hosts := strings.Join(addrs, ",")
	job := func(name string, median *float64, task LaunchTask, ranks int, launcher ...string) launch {
		argv := slices.Concat(launcher, []string{"-n", strconv.Itoa(ranks)}, rank, []string{string(task)})
		return launch{name + ", " + string(task), argv, task.proof(ranks), median}
	}
	tree := []string{self, "run", "--rsh", shell, "--hosts", hosts}
	launches := []launch{job("tree", &r.Ring, ringTask, r.RingRanks, tree...)}
	for _, program := range []struct {
		task  LaunchTask
		times *LaunchTimes
	}{{fenceTask, &r.PMI}, {barrierTask, &r.Join}} {
		launches = append(launches,
			job("tree", &program.times.Tree, program.task, r.Hosts, tree...),
			job("flat", &program.times.Flat, program.task, r.Hosts, append(slices.Clip(tree), "--flat")...))
		if hydra, err := exec.LookPath(hydraProgram); err == nil {
			launches = append(launches, job("Hydra", &program.times.Hydra, program.task, r.Hosts,
				hydra, "-launcher", "rsh", "-launcher-exec", shell, "-hosts", hosts, "-localhost", l.Hosts[0].Addr.String()))
		}
	}
	return launches, nil
}

func (l launch) time(ctx context.Context, head *lab.Host) (time.Duration, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, l.argv[0], l.argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	started := time.Now()
	if err := head.Run(cmd); err != nil {
		return 0, fmt.Errorf("%w\n%s%s", err, &stdout, &stderr)
	}
	took := time.Since(started)
	if stdout.String() != l.output {
		return 0, fmt.Errorf("the job printed %q, not %q", &stdout, l.output)
	}
	return took, nil
}

// String returns the report as a table.
func (r LaunchReport) String() string {
	const format = "%16s  %8s %7s  %8s %7s\n"
	var b strings.Builder
	fmt.Fprintf(&b, "A rank on each of %d lab hosts starts, passes a barrier and exits.\n", r.Hosts)
	fmt.Fprintf(&b, "A login takes %v, and each host makes one at a time.\n\n", r.Login)
	fmt.Fprintf(&b, "%34s %17s\n", "PMI barrier", "Join and Barrier")
	fmt.Fprintf(&b, format, "launcher", "seconds", "÷ tree", "seconds", "÷ tree")
	row := func(name string, pmi, join float64) {
		fmt.Fprintf(&b, format, name, number(pmi, ""), number(ratio(pmi, r.PMI.Tree), "×"), number(join, ""), number(ratio(join, r.Join.Tree), "×"))
	}
	row("xnic run", r.PMI.Tree, r.Join.Tree)
	row("xnic run --flat", r.PMI.Flat, r.Join.Flat)
	row(hydraProgram, r.PMI.Hydra, r.Join.Hydra)
	fmt.Fprintf(&b, "\n%d ranks on those hosts start, pass a token round a ring and exit in %s s.\n", r.RingRanks, number(r.Ring, ""))
	fmt.Fprintf(&b, "Rounds: %d. Figures are medians, and a dash marks a launcher that is not installed.\n", r.Rounds)
	return b.String()
}
