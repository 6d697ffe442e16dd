package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/bench/chart"
)

func sizesCommand() *cobra.Command {
	var o benchOptions
	for size := 8; size <= 4<<20; size *= 2 {
		o.Sizes = append(o.Sizes, size)
	}
	var contenders []string
	var compiler string
	cmd := &cobra.Command{
		Use:   "sizes",
		Short: "Measure xnic beside all its baselines, at each size",
		Long: `Sizes builds two hosts on a veth pair, gives each a CPU, and measures latency and bandwidth
at each size. These take turns: xnic sealed and trusted, raw AF_XDP in both attach modes,
kernel TCP, the first ucx_perftest in PATH, and MPICH over libfabric's tcp provider and
over UCX. It says which of them are not installed, and which of xnic's goals are met.`,
		Example: `  sudo xnic bench sizes
  sudo xnic bench sizes --contenders sealed,raw,ucx --sizes 8,1M --rounds 9`,
	}
	flags := cmd.Flags()
	flags.Var(&o.Sizes, "sizes", "message sizes, in bytes or with K or M")
	flags.StringSliceVar(&contenders, "contenders", bench.Entrants(), "what to measure")
	flags.StringVar(&compiler, "mpicc", "", "MPICH's compiler `PROGRAM` (default mpich/bin/mpicc in this command's folder)")
	flags.StringVar(&o.Profiles, "cpuprofile", "", "write a CPU profile of each process into `DIR`")
	o.studyCommand(cmd, 5, 50*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		compiler := cmp.Or(compiler, filepath.Join(filepath.Dir(worker[0]), "mpich/bin/mpicc"))
		return bench.Compare(ctx, bench.CompareConfig{Config: o.Config, Contenders: contenders, Compiler: compiler}, worker)
	})
	cmd.Flag("cpuprofile").Hidden, cmd.Flag("protection").Hidden = true, true
	return cmd
}

func drawCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "draw FILE DIR",
		Short: "Draw the results of bench sizes",
		Long: `Draw reads the JSON of xnic bench sizes from FILE. It writes latency.svg and bandwidth.svg
into DIR, and prints the main figures as a table in Markdown.`,
		Example: `  sudo xnic bench sizes --save sizes.json && xnic bench draw sizes.json .`,
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			var report bench.SizesReport
			if err := json.Unmarshal(text, &report); err != nil {
				return fmt.Errorf("read %s: %w", args[0], err)
			}
			if err := chart.Save(args[1], &report); err != nil {
				return fmt.Errorf("draw %s: %w", args[0], err)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), report.Markdown())
			return err
		},
	}
}
