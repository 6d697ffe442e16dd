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
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xnic-net/xnic/internal/node/service"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi/hosts"
	"github.com/xnic-net/xnic/pmi/launch"
)

type runOptions struct {
	launch.Config
	rsh                    string
	placement, bind, stdin string
	labHosts, labQueues    int
	json                   bool
}

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] PROGRAM [ARGUMENTS] [: [flags] PROGRAM [ARGUMENTS]]...",
		Short: "Start a job of xnic or MPICH ranks on many hosts",
		Long: `Run starts copies of a program as the ranks of one job, and serves them PMI.

Each host that is up starts another, so the hosts must be able to log in to each other;
--flat makes every login from here. All need xnic and the program at the same paths.
Without --hosts or --hostfile, the job runs in the batch system's allocation, or else on
this host.

The flags of mpiexec work too: -np, -f, -hosts, -ppn, -x, -env, -genv, -wdir and their
common variants. A colon starts another program of the same job, unless -- comes first.

The first rank to fail ends the job and gives the exit status.`,
		Example: `  xnic run -n 4 ./program
  xnic run --hosts 'n[01-16]:8' --bind core --label ./program input.dat
  xnic run --mpi --hosts a,b ./mpi-program
  xnic run -f hosts -np 1 ./manager : -np 8 -env OMP_NUM_THREADS 2 ./worker
  sudo xnic run --lab 4 -n 8 ./program`,
		DisableFlagParsing:    true, // A runParser does it.
		DisableFlagsInUseLine: true,
		RunE:                  o.run,
	}
	flags := cmd.Flags()
	// These three belong to a program and not to the job, and are here for the help.
	flags.IntP("ranks", "n", 0, "start `N` ranks (default: one for each slot)")
	flags.String("hosts", "", "run on the hosts in `LIST`, such as a,b:4,n[01-16]; may be repeated")
	flags.String("hostfile", "", "run on the hosts in `FILE`, in Hydra's or Open MPI's form")

	flags.IntVar(&o.RanksPerHost, "ppn", 0, "give every host `N` slots")
	flags.BoolVar(&o.MPI, "mpi", false, "carry an MPICH program's messages over xnic, through libfabric")
	flags.BoolVar(&o.OpenMPISingletons, "open-mpi-singletons", false, "start Open MPI programs, though each rank then runs alone")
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
	return cmd
}

func withRunUsage(err error) error {
	return fmt.Errorf("%w\nUsage: xnic run [-n N] [--hosts LIST] PROGRAM [ARGUMENTS]; --help lists all flags", err)
}

func (o *runOptions) run(cmd *cobra.Command, args []string) error {
	o.Stdout = os.Stdout
	o.Stderr = os.Stderr
	if err := o.parse(cmd, args); err != nil {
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
	if failure, ok := errors.AsType[*launch.Failure](err); ok && failure.TimedOut && !cmd.Flags().Changed("timeout") {
		failure.Message += ", which MPIEXEC_TIMEOUT sets"
	}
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

func (o *runOptions) parse(cmd *cobra.Command, args []string) (err error) {
	parser := runParser{flags: cmd.Flags(), environ: os.Environ(), words: args}
	if err := parser.parse(); err != nil {
		return withRunUsage(err)
	}
	for _, warning := range parser.warnings {
		cmd.PrintErrln("xnic: warning:", secret.Hide(errors.New(warning)))
	}
	if !cmd.Flags().Changed("timeout") {
		o.Timeout, err = hydraTimeout()
		if err != nil {
			return err
		}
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
	if err := checkLabFlags(cmd.Flags(), parser.programs); err != nil {
		return err
	}
	return o.setPrograms(parser.programs)
}

// hydraTimeout returns the time limit that the environment sets for mpiexec.
func hydraTimeout() (time.Duration, error) {
	text := cmp.Or(os.Getenv("MPIEXEC_TIMEOUT"), "0")
	seconds, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("MPIEXEC_TIMEOUT is %q: write a whole number of seconds", text)
	}
	return time.Duration(max(seconds, 0)) * time.Second, nil // To Hydra, -1 is no limit.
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

func checkLabFlags(flags *pflag.FlagSet, programs []*runProgram) error {
	inLab := flags.Changed("lab")
	switch {
	case !inLab && flags.Changed("lab-queues"):
		return errors.New("--lab-queues needs --lab")
	case inLab && (flags.Changed("rsh") || slices.ContainsFunc(programs, (*runProgram).namesHosts)):
		return errors.New("--lab makes its own hosts, so it does not go with --hosts, --hostfile or --rsh")
	}
	return nil
}

// setPrograms gives the job its programs and their hosts. Hosts that only the first program
// names are those of the whole job, as in Hydra.
func (o *runOptions) setPrograms(programs []*runProgram) (err error) {
	for _, p := range programs {
		p.Hosts, err = p.readHosts()
		if err != nil {
			return err
		}
		o.Programs = append(o.Programs, p.Program)
	}
	if slices.ContainsFunc(programs[1:], (*runProgram).namesHosts) {
		return nil
	}
	o.Hosts = o.Programs[0].Hosts
	o.Programs[0].Hosts = nil
	if o.Hosts == nil && o.labHosts == 0 {
		o.Hosts, err = hostsFromEnvironment()
	}
	return err
}

func (p *runProgram) readHosts() ([]hosts.Host, error) {
	switch {
	case p.hostfile != nil && len(p.hostLists) > 0:
		return nil, errors.New("both a list of hosts and a hostfile are given: keep one")
	case p.hostfile != nil:
		return hosts.ReadFile(*p.hostfile)
	case len(p.hostLists) > 0:
		return hosts.ParseList(strings.Join(p.hostLists, ","))
	}
	return nil, nil
}

func hostsFromEnvironment() ([]hosts.Host, error) {
	path := os.Getenv("HYDRA_HOST_FILE")
	if path == "" {
		return hosts.FromAllocation(os.Getenv)
	}
	all, err := hosts.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("HYDRA_HOST_FILE: %w", err)
	}
	return all, nil
}

func runAgent(ctx context.Context, _ []string) error {
	var manager service.Job
	err := launch.Agent(ctx, os.Stdin, os.Stdout, manager.Provide)
	return errors.Join(err, manager.Close())
}

// openLab builds the hosts of --lab, and points the job at them.
func (o *runOptions) openLab() (*lab.Lab, error) {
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
