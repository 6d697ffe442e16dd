package main

import (
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/pmi"
)

type collectiveOptions struct {
	benchOptions
	operations, algorithms []string
}

func collectivesCommand() *cobra.Command {
	var o collectiveOptions
	o.Sizes = bench.Sizes{8, 1 << 10, 64 << 10}
	cmd := &cobra.Command{
		Use:   "collectives",
		Short: "Measure collectives, as a job or beside MPICH",
		Long: `Collectives times calls that follow each other, and checks their results. A size is that
of one rank's block.

As a job, under xnic run, mpiexec or srun, it measures all ranks.

By itself it needs root. It builds two hosts out of network namespaces, gives each a CPU,
and runs xnic in turn with MPICH over TCP. Without mpicc.mpich, MPICH's figures are dashes.`,
		Example: `  sudo xnic bench collectives --sizes 8
  xnic run --hosts 'n[01-16]' xnic bench collectives --operations allgather --algorithms all`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.operations, "operations", []string{"barrier", "allreduce", "allgather", "alltoall"}, "names of collectives, or all")
	flags.StringSliceVar(&o.algorithms, "algorithms", []string{bench.DefaultAlgorithm}, "names of algorithms, default for xnic's pick, or all")
	flags.Var(&o.Sizes, "sizes", "block sizes, in bytes or with K or M: multiples of 8")
	o.commonFlags(cmd, 5, 75*time.Millisecond)
	return cmd
}

func (o *collectiveOptions) run(cmd *cobra.Command, _ []string) error {
	o.Progress = cmd.ErrOrStderr()
	report, err := o.measure(cmd)
	if err != nil || report == nil {
		return err
	}
	return o.print(cmd, report)
}

func (o *collectiveOptions) measure(cmd *cobra.Command) (*bench.CollectiveReport, error) {
	cfg := bench.CollectiveConfig{Config: o.Config, Operations: o.operations, Algorithms: o.algorithms}
	if pmi.Launched() {
		return bench.CollectivesAsJob(cmd.Context(), cfg)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	rank := []string{
		self, cmd.Parent().Name(), cmd.Name(), "--json", "--rounds=1",
		"--operations=" + strings.Join(o.operations, ","), "--algorithms=" + strings.Join(o.algorithms, ","),
	}
	for _, name := range []string{"sizes", "duration", "device", "protection", "attach"} {
		rank = append(rank, "--"+name+"="+cmd.Flag(name).Value.String())
	}
	return bench.CollectivesInLab(cmd.Context(), cfg, rank)
}

func pinCommand() *cobra.Command {
	return &cobra.Command{
		Use:                bench.PinCommand,
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE:               func(_ *cobra.Command, args []string) error { return bench.Pin(args[0], args[1:]) },
	}
}
