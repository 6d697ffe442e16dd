package main

import (
	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/model/compare"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

func modelCompareCommand() *cobra.Command {
	var cfg compare.Config
	var o benchOptions
	o.Sizes = bench.Sizes{8, 256, 4 << 10, 64 << 10, 1 << 20}
	cmd := &cobra.Command{
		Use:   "compare [OPERATION...]",
		Short: "Compare the algorithms of collectives in the simulator",
		Long: `Compare runs every algorithm on simulated clusters, in virtual time, and holds the
model's pick and the built-in default against the best. The figures are the same on any machine.`,
		Example: "  xnic model compare allgather --ranks 64,100 --sizes 1M",
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				names = []string{"barrier", "broadcast", "allgather", "alltoall", "reduce", "allreduce", "reduce-scatter"}
			}
			for _, name := range names {
				operation, err := plan.ParseOperation(name)
				if err != nil {
					return err
				}
				cfg.Operations = append(cfg.Operations, operation)
			}
			cfg.Sizes, cfg.Progress = o.Sizes, cmd.ErrOrStderr()
			report, err := compare.Run(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			return o.print(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&cfg.Ranks, "ranks", []int{4, 6, 8, 13, 16, 32, 48, 64, 100, 256}, "numbers of ranks")
	flags.IntSliceVar(&cfg.RanksPerHost, "per-host", []int{1, 8}, "numbers of ranks on a host")
	flags.Float64SliceVar(&cfg.Gigabits, "gbits", []float64{10, 100}, "rates of the links in Gbit/s")
	flags.Var(&o.Sizes, "sizes", "sizes of a rank's block, or of what is broadcast or reduced")
	o.outputFlags(cmd)
	return cmd
}
