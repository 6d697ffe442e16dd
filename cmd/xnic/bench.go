package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/pmi"
)

const benchWorker = "bench-worker"

type benchOptions struct {
	bench.Config
	listen, connect string
	json            bool
	save            string
}

func benchCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{8, 64, 1 << 10, 8 << 10, 64 << 10, 1 << 20}}}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure latency, message rate and bandwidth",
		Long: `Bench measures half a round trip of blocking sends and receives, and the rate of a
stream in windows of 64 messages (fewer above 64 KiB), at each of several sizes.

By itself it builds two hosts out of network namespaces, gives each a CPU, and runs xnic
in turn with raw AF_XDP frames and spinning kernel TCP. It leaves nothing behind.
Without root it runs two processes on this host: xnic through shared memory, or over UDP
with --device udp, and TCP on loopback.

With --listen on one host and --connect on another, it measures xnic between them.
Both need the same key in the file XNIC_KEY_FILE; xnic keygen makes one.

As a job, under xnic run, mpiexec or srun, it measures xnic between rank 0 and the first
rank on another host, or else rank 1 through shared memory. It needs no key.

The subcommands but draw are studies. All but shm build a lab of their own, and need root;
collectives also runs as a job.`,
		Example: `  sudo xnic bench
  sudo xnic bench --sizes 8,1M --rounds 9 --json
  xnic run -n 2 --hosts a,b xnic bench
  sudo XNIC_KEY_FILE=key xnic bench --listen 10.0.0.1:7400
  sudo XNIC_KEY_FILE=key xnic bench --connect 10.0.0.1:7400`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", "", "serve clients at `ADDR`, an address of this host and a port")
	flags.StringVar(&o.connect, "connect", "", "measure against the server at `ADDR`")
	flags.Var(&o.Sizes, "sizes", "message sizes, in bytes or with K or M")
	o.commonFlags(cmd, 5, 75*time.Millisecond)
	flags.StringVar(&o.Profiles, "cpuprofile", "", "write a CPU profile of each process into `DIR`")
	flags.Lookup("cpuprofile").Hidden = true
	for _, clientFlag := range []string{"connect", "sizes", "rounds", "duration", "json", "save"} {
		cmd.MarkFlagsMutuallyExclusive("listen", clientFlag)
	}
	cmd.AddCommand(capCommand(), collectivesCommand(), dpdkStudyCommand(), pinCommand(), incastCommand(), launchCommand(), lossCommand(),
		mpiCommand(), nodeStudyCommand(), overlapCommand(), scaleCommand(), shmCommand(), sizesCommand(), drawCommand())
	return cmd
}

func (o *benchOptions) commonFlags(cmd *cobra.Command, rounds int, duration time.Duration) {
	flags := cmd.Flags()
	flags.IntVar(&o.Rounds, "rounds", rounds, "how many rounds to take the medians of")
	flags.DurationVar(&o.Duration, "duration", duration, "time for each measurement in a round")
	flags.StringVar((*string)(&o.Device), "device", "", "auto, xdp, node, udp or dpdk (default XNIC_DEVICE, else auto)")
	flags.StringVar((*string)(&o.Protection), "protection", "", "sealed or trusted (default XNIC_PROTECTION, else sealed)")
	flags.StringVar((*string)(&o.Attach), "attach", "", "where the XDP program runs: native or generic (default XNIC_ATTACH, else auto)")
	o.outputFlags(cmd)
}

func (o *benchOptions) outputFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, "print the results as JSON")
	cmd.Flags().StringVar(&o.save, "save", "", "also write the results to `FILE`, as JSON")
}

func (o *benchOptions) run(cmd *cobra.Command, _ []string) error {
	o.Progress = cmd.ErrOrStderr()
	if cmd.Flags().Changed("listen") {
		return bench.Listen(cmd.Context(), o.Config, o.listen)
	}
	if pmi.Launched() && !cmd.Flags().Changed("connect") {
		report, err := bench.Job(cmd.Context(), o.Config)
		if err != nil || report == nil {
			return err
		}
		return o.print(cmd, report)
	}
	report, err := o.measure(cmd)
	if err != nil {
		return err
	}
	return o.print(cmd, report)
}

func (o *benchOptions) print(cmd *cobra.Command, report fmt.Stringer) error {
	encoded, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	encoded = append(encoded, '\n')
	if o.json {
		_, err = cmd.OutOrStdout().Write(encoded)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	}
	if err != nil || o.save == "" {
		return err
	}
	return os.WriteFile(o.save, encoded, 0o666)
}

func (o *benchOptions) measure(cmd *cobra.Command) (bench.Report, error) {
	if cmd.Flags().Changed("connect") {
		return bench.Connect(cmd.Context(), o.Config, o.connect)
	}
	self, err := os.Executable()
	if err != nil {
		return bench.Report{}, err
	}
	return bench.Local(cmd.Context(), o.Config, []string{self, benchWorker})
}

func benchWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    benchWorker,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			signal.Reset() // A spinning baseline looks at no context.
			return bench.Work(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
