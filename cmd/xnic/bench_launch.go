package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

func launchCommand() *cobra.Command {
	var o benchOptions
	var cfg bench.LaunchConfig
	rank := &cobra.Command{
		Use:    "rank",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return bench.LaunchRank(cmd.Context(), bench.LaunchTask(args[0]), cmd.OutOrStdout())
		},
	}
	cmd := &cobra.Command{
		Use:   "launch",
		Short: "Measure how long a job takes to start on many hosts",
		Long: `Launch times a job that passes a barrier and exits, with one rank on each host of a lab:
once with the launcher's barrier, and once with Join and a barrier over xnic.

Each is started in turn by xnic run, by xnic run --flat, and by mpiexec.hydra if that
is installed. All use a remote shell that takes a set time for a login, and makes one at a
time on each host. Launch also times a larger job that passes a token round a ring.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg.Progress = cmd.ErrOrStderr()
			self, err := os.Executable()
			if err != nil {
				return err
			}
			report, err := bench.Launch(cmd.Context(), cfg, self, []string{self, cmd.Parent().Name(), cmd.Name(), rank.Name()})
			if err != nil {
				return err
			}
			return o.print(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&cfg.Hosts, "hosts", 64, "how many hosts run ranks")
	flags.DurationVar(&cfg.Login, "login", 100*time.Millisecond, "the time that a login takes")
	flags.IntVar(&cfg.RingRanks, "ring", 256, "how many ranks the ring has")
	flags.IntVar(&cfg.Rounds, "rounds", 3, "how many rounds to take the medians of")
	o.outputFlags(cmd)
	cmd.AddCommand(rank)
	return cmd
}
