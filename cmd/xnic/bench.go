package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/chart"
)

// A study is a command that runs a bench.Study and prints its report.
type study struct {
	name, short, long, example string

	run    bench.Study
	config bench.Config // the flags' defaults; without a Duration, there are no flags for the endpoint
	sizes  string       // the help of --sizes, if the study has that flag
	flags  func(*pflag.FlagSet, *bench.Config)
	hidden []string // flags that the study refuses

	printer
}

func (s *study) command() *cobra.Command {
	cmd := &cobra.Command{Use: s.name, Short: s.short, Long: s.long, Example: s.example, Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, err := s.measure(cmd)
		return err
	}
	f := cmd.Flags()
	c := &s.config
	s.addFlags(f)
	f.IntVar(&c.Rounds, "rounds", c.Rounds, "how many rounds to take the medians of")
	if c.Duration > 0 {
		f.DurationVar(&c.Duration, "duration", c.Duration, "time for each measurement in a round")
		f.StringVar((*string)(&c.Device), "device", "", "auto, xdp, node, udp or dpdk (default XNIC_DEVICE, else auto)")
		f.StringVar((*string)(&c.Protection), "protection", "", "sealed or trusted (default XNIC_PROTECTION, else sealed)")
		f.StringVar((*string)(&c.Attach), "attach", "", "where the XDP program runs: native or generic (default XNIC_ATTACH, else auto)")
		f.StringVar(&c.Profiles, "cpuprofile", "", "write a CPU profile of each process into `DIR`")
		f.Lookup("cpuprofile").Hidden = true
	}
	if s.sizes != "" {
		f.Var(&c.Sizes, "sizes", s.sizes)
	}
	if s.flags != nil {
		s.flags(f, c)
	}
	for _, name := range s.hidden {
		f.Lookup(name).Hidden = true
	}
	return cmd
}

// measure runs the study and prints its report. A server has none, and in a job only rank 0 has one.
func (s *study) measure(cmd *cobra.Command) (fmt.Stringer, error) {
	cfg := s.config
	cfg.Progress = cmd.ErrOrStderr()
	if cfg.Rounds < 1 || cmd.Flags().Changed("duration") && cfg.Duration <= 0 {
		return nil, errors.New("a benchmark needs a size, a round and a duration above zero")
	}
	report, err := bench.Run(cmd.Context(), cfg, s.run)
	if err != nil || report == nil {
		return nil, err
	}
	return report, s.print(cmd, report)
}

func benchCommand() *cobra.Command {
	s := study{
		name:  "bench",
		short: "Measure latency, message rate and bandwidth",
		long: `Bench measures half a round trip of blocking sends and receives, and the rate of a
stream in windows of 64 messages (fewer above 64 KiB), at each of several sizes.

By itself it builds two hosts out of network namespaces, gives each a CPU, and runs xnic
in turn with raw AF_XDP frames and spinning kernel TCP. It leaves nothing behind.
Without root it runs two processes on this host: xnic through shared memory, or over UDP
with --device udp, and TCP on loopback.

With --listen on one host and --connect on another, it measures xnic between them.
Both need the same key in the file XNIC_KEY_FILE; xnic keygen makes one.

As a job, under xnic run, mpiexec or srun, it measures xnic between rank 0 and the first
rank on another host, or else rank 1 through shared memory. It needs no key. With --tcp
it runs kernel TCP in turn with xnic, while the endpoints stay open.

The subcommands but draw are studies. All but protocol and shm build a lab of their own,
and need root; collectives also runs as a job.`,
		example: `  sudo xnic bench
  sudo xnic bench --sizes 8,1M --rounds 9 --json
  xnic run -n 2 --hosts a,b xnic bench
  sudo XNIC_KEY_FILE=key xnic bench --listen 10.0.0.1:7400
  sudo XNIC_KEY_FILE=key xnic bench --connect 10.0.0.1:7400`,
		run:    bench.Default,
		sizes:  sizesHelp,
		config: bench.Config{Rounds: 5, Duration: 75 * time.Millisecond, Sizes: usualSizes},
	}
	cmd := s.command()
	cmd.Flags().StringVar(&s.config.Addr, "listen", "", "serve clients at `ADDR`, an address of this host and a port")
	cmd.Flags().StringVar(&s.config.Addr, "connect", "", "measure against the server at `ADDR`")
	cmd.Flags().BoolVar(&s.config.TCP, "tcp", false, "in a job, also measure kernel TCP between the two ranks")
	cmd.MarkFlagsMutuallyExclusive("tcp", "connect")
	for _, clientFlag := range []string{"connect", "sizes", "rounds", "duration", "json", "save", "tcp"} {
		cmd.MarkFlagsMutuallyExclusive("listen", clientFlag)
	}
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if cmd.Flags().Changed("listen") {
			s.run = bench.Listen
		} else if cmd.Flags().Changed("connect") {
			s.run = bench.Connect
		}
	}
	for _, sub := range studies {
		cmd.AddCommand(sub.command())
	}
	cmd.AddCommand(drawCommand())
	cmd.AddCommand(internalCommand(bench.PinCommand, 2, func(_ context.Context, args []string) error {
		return bench.Pin(args[0],
			args[1:])
	}))
	cmd.AddCommand(internalCommand(bench.RankCommand, 1, func(ctx context.Context, args []string) error {
		return bench.LaunchRank(ctx, args[0], os.Stdout)
	}))
	cmd.AddCommand(internalCommand(bench.TaskCommand, 1, func(ctx context.Context, args []string) error {
		return bench.Work(ctx, strings.NewReader(args[0]), os.Stdout)
	}))
	return cmd
}

func benchWorker(ctx context.Context, _ []string) error {
	signal.Reset() // A spinning baseline does not look at the context.
	return bench.Work(ctx, os.Stdin, os.Stdout)
}

func drawCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "draw FILE DIR",
		Short: "Draw the results of bench sizes or bench paths",
		Long: `Draw reads the JSON of xnic bench sizes from FILE. It writes latency.svg and bandwidth.svg
into DIR, and prints the main figures as a table in Markdown.

From the JSON of xnic bench paths, it draws the workload join as paths.svg.`,
		Example: `  sudo xnic bench sizes --save sizes.json && xnic bench draw sizes.json .`,
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			var paths bench.PathsReport
			if json.Unmarshal(text, &paths) == nil && paths.Scenarios != nil {
				return chart.Paths(args[1], &paths)
			}
			var report bench.SizesReport
			if err := json.Unmarshal(text, &report); err != nil {
				return fmt.Errorf("read %s: %w", args[0], err)
			}
			if err := chart.Sizes(args[1], &report); err != nil {
				return fmt.Errorf("draw %s: %w", args[0], err)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), report.Markdown())
			return err
		},
	}
}
