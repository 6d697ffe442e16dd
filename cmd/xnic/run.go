package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/node/service"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi/hosts"
	"github.com/xnic-net/xnic/pmi/launch"
)

type runOptions struct {
	launch.Config
	hosts, hostfile, rsh   string
	placement, bind, stdin string
	labHosts, labQueues    int
	json                   bool
}

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] PROGRAM [ARGUMENTS]",
		Short: "Start a job of xnic or MPICH ranks on many hosts",
		Long: `Run starts copies of a program as the ranks of one job, and serves them PMI.

Each host that is up starts another, so the hosts must be able to log in to each other;
--flat makes every login from here. All need xnic and the program at the same paths.
Without --hosts or --hostfile, the job runs in the Slurm allocation, or else on this host.

The first rank to fail ends the job and gives the exit status.`,
		Example: `  xnic run -n 4 ./program
  xnic run --hosts 'n[01-16]:8' --bind core --label ./program input.dat
  xnic run --mpi --hosts a,b ./mpi-program
  sudo xnic run --lab 4 -n 8 ./program`,
		RunE: o.run,
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return withRunUsage(err) })
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntVarP(&o.Ranks, "ranks", "n", 0, "start `N` ranks (default: one for each slot)")
	flags.BoolVar(&o.MPI, "mpi", false, "carry an MPICH program's messages over xnic, through libfabric")
	flags.StringVar(&o.hosts, "hosts", "", "run on the hosts in `LIST`, such as a,b:4,n[01-16]")
	flags.StringVar(&o.hostfile, "hostfile", "", "run on the hosts in `FILE`, in Hydra's or Open MPI's form")
	flags.IntVar(&o.labHosts, "lab", 0, "run on `H` throw-away hosts made of network namespaces; needs root")
	flags.IntVar(&o.labQueues, "lab-queues", 1, "give each lab host's interface `N` queues")
	flags.StringVar(&o.placement, "placement", "block", "order of ranks over the hosts: block or cyclic")
	flags.StringVar(&o.bind, "bind", "none", "what to bind each rank to: none or core")
	flags.StringVar(&o.rsh, "rsh", "", "log in with `CMD` HOST COMMAND (default: ssh, in batch mode)")
	flags.BoolVar(&o.Flat, "flat", false, "make every login from this host")
	flags.StringVar(&o.Agent, "agent", "", "the `PATH` of xnic on the other hosts (default: as here)")
	flags.StringArrayVar(&o.Env, "env", nil, "set `NAME=VALUE` for every rank; may be repeated")
	flags.StringVar(&o.Dir, "dir", "", "run the ranks in `DIR` (default: the current directory)")
	flags.BoolVar(&o.Label, "label", false, "start each line of output with its rank")
	flags.StringVar(&o.stdin, "stdin", "0", "the rank that gets standard input: 0 or none")
	flags.DurationVar(&o.Timeout, "timeout", 0, "end the job after this long (default: never)")
	flags.DurationVar(&o.LaunchTimeout, "launch-timeout", launch.DefaultLaunchTimeout, "time for each login")
	flags.DurationVar(&o.HostTimeout, "host-timeout", launch.DefaultHostTimeout, "silence after which a host counts as lost")
	flags.DurationVar(&o.Grace, "grace", launch.DefaultGrace, "time between telling a rank to end and killing it")
	flags.BoolVar(&o.json, "json", false, "after the job's output, print the tree of hosts as a line of JSON")
	cmd.MarkFlagsMutuallyExclusive("hosts", "hostfile", "lab")
	cmd.MarkFlagsMutuallyExclusive("rsh", "lab")
	return cmd
}

func withRunUsage(err error) error {
	return fmt.Errorf("%w\nUsage: xnic run [-n N] [--hosts LIST] PROGRAM [ARGUMENTS]; --help lists all flags", err)
}

func (o *runOptions) run(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return withRunUsage(errors.New("no program to run"))
	}
	o.Args = args
	o.Stdout = os.Stdout
	o.Stderr = os.Stderr
	if err := o.parse(cmd); err != nil {
		return err
	}
	if cmd.Flags().Changed("lab") {
		lab, err := o.openLab()
		if err != nil {
			return err
		}
		defer lab.Close()
	}
	signals := catchSignals()
	defer signal.Stop(signals)
	o.Signals = signals
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	// From here on, signals reach the job as what they are and not as a cancellation.
	report, err := launch.Run(context.WithoutCancel(cmd.Context()), o.Config)
	if o.json && report.Ranks > 0 {
		if report.StdoutMidLine {
			fmt.Fprintln(cmd.OutOrStdout())
		}
		err = errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(report))
	}
	if err != nil && report.StderrMidLine {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	return err
}

func (o *runOptions) parse(cmd *cobra.Command) (err error) {
	if cmd.Flags().Changed("ranks") && o.Ranks < 1 {
		return errors.New("-n must be above zero")
	}
	// To Config, zero means the default.
	if o.LaunchTimeout == 0 || o.HostTimeout == 0 {
		return errors.New("--launch-timeout and --host-timeout must be above zero")
	}
	o.Grace = cmp.Or(o.Grace, time.Nanosecond)
	var placementErr, bindErr, stdinErr error
	o.Placement, placementErr = choose("placement", o.placement, map[string]hosts.Placement{"block": hosts.Block, "cyclic": hosts.Cyclic})
	o.BindCores, bindErr = choose("bind", o.bind, map[string]bool{"none": false, "core": true})
	o.Stdin, stdinErr = choose("stdin", o.stdin, map[string]*os.File{"0": os.Stdin, "none": nil})
	if err := errors.Join(placementErr, bindErr, stdinErr); err != nil {
		return err
	}
	o.RemoteShell, err = parseRemoteShell(o.rsh)
	if err != nil {
		return err
	}
	o.Hosts, err = o.findHosts(cmd)
	return err
}

func parseRemoteShell(line string) ([]string, error) {
	parser := shellwords.NewParser()
	words, err := parser.Parse(line)
	if err != nil || parser.Position >= 0 {
		return nil, fmt.Errorf("--rsh %q is not a plain command with balanced quotes", line)
	}
	return words, nil
}

func choose[T any](flag, given string, choices map[string]T) (T, error) {
	value, ok := choices[given]
	if !ok {
		return value, fmt.Errorf("--%s takes %s, not %q", flag, strings.Join(slices.Sorted(maps.Keys(choices)), " or "), given)
	}
	return value, nil
}

func (o *runOptions) findHosts(cmd *cobra.Command) ([]hosts.Host, error) {
	switch given := cmd.Flags().Changed; {
	case given("lab"):
		return nil, nil
	case given("lab-queues"):
		return nil, errors.New("--lab-queues needs --lab")
	case given("hosts"):
		return hosts.ParseList(o.hosts)
	case given("hostfile"):
		file, err := os.Open(o.hostfile)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return hosts.ParseFile(o.hostfile, file)
	}
	return hosts.FromSlurm(os.Getenv)
}

func catchSignals() chan os.Signal {
	// Caught, SIGPIPE turns into an error from the write, and the job ends in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

func runAgent(ctx context.Context, _ []string) error {
	var manager service.Job
	err := launch.Agent(ctx, os.Stdin, os.Stdout, manager.Provide)
	return errors.Join(err, manager.Close())
}

// openLab builds the hosts of --lab, and points the job at them.
func (o *runOptions) openLab() (*lab.Lab, error) {
	if o.labHosts < 1 || o.labQueues < 1 {
		return nil, errors.New("--lab and --lab-queues must be above zero")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l, err := lab.New(lab.Config{Hosts: o.labHosts, Queues: o.labQueues})
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("--lab needs root, so run it with sudo: %w", err)
	}
	if err != nil {
		return nil, err
	}
	for _, host := range l.Hosts {
		o.Hosts = append(o.Hosts, hosts.Host{Name: host.Addr.String()})
	}
	o.RemoteShell = l.RemoteShell(self)
	return l, nil
}
