package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// A study runs a subcommand's benchmark, given the command line of a worker.
type study func(ctx context.Context, worker []string) (fmt.Stringer, error)

// studyCommand completes cmd with what the subcommands of bench have in common.
func (o *benchOptions) studyCommand(cmd *cobra.Command, rounds int, duration time.Duration, run study) *cobra.Command {
	o.commonFlags(cmd, rounds, duration)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o.Progress = cmd.ErrOrStderr()
		self, err := os.Executable()
		if err != nil {
			return err
		}
		report, err := run(cmd.Context(), []string{self, benchWorker})
		if err != nil {
			return err
		}
		return o.print(cmd, report)
	}
	return cmd
}

func capCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{8, 8 << 10}}}
	caps := bench.Sizes{64 << 20, 1 << 20, 64 << 10, 4 << 10, 1}
	cmd := &cobra.Command{
		Use:   "cap",
		Short: "Measure message rate as the receiver's memory shrinks",
		Long: `Cap measures blocking sends beside windows of 64 non-blocking ones, as the receiver's
Config.MaxUnexpected shrinks. The receiver posts no receive ahead. A message that finds
no room is demoted: it goes by rendezvous, whatever its size.`,
	}
	cmd.Flags().Var(&o.Sizes, "sizes", "message sizes, in bytes or with K or M")
	cmd.Flags().Var(&caps, "caps", "values of the receiver's MaxUnexpected")
	return o.studyCommand(cmd, 5, 75*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.Cap(ctx, o.Config, caps, worker)
	})
}

func incastCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{64 << 10}}}
	var senders int
	var megabits, kibibytes uint32
	cmd := &cobra.Command{
		Use:   "incast",
		Short: "Measure how senders share a bottleneck",
		Long: `Incast has several hosts stream 64 KiB messages to one, through a port with a limited
rate and a shallow queue, and measures goodput, fairness and resends. It also measures
short messages through that port, alone and during a 1 GiB transfer to the same peer.`,
	}
	cmd.Flags().IntVar(&senders, "senders", 8, "how many hosts send")
	cmd.Flags().Uint32Var(&megabits, "rate", 200, "the port's rate in Mbit/s")
	cmd.Flags().Uint32Var(&kibibytes, "queue", 32, "the port's queue in KiB")
	return o.studyCommand(cmd, 3, 2*time.Second, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		port := bench.Bottleneck{Senders: senders, Rate: uint64(megabits) * 1e6, Queue: int(kibibytes) << 10}
		return bench.Incast(ctx, o.Config, port, worker)
	})
}

func lossCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{1 << 20}}}
	var percent float64
	cmd := &cobra.Command{
		Use:   "loss",
		Short: "Measure latency and bandwidth when packets are lost",
		Long: `Loss measures the full round trip of 8 B messages and a stream of 1 MiB ones, across a
bridge that drops packets at random. The baseline runs the same rule set to one packet in
a million, so that the rule's own cost is in both. It needs nft, from nftables.`,
	}
	cmd.Flags().Float64Var(&percent, "percent", 1, "the packets lost in each direction")
	return o.studyCommand(cmd, 5, 600*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.Loss(ctx, o.Config, percent/100, worker)
	})
}

func nodeStudyCommand() *cobra.Command {
	var o benchOptions
	var ranks []int
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Measure what the node manager costs",
		Long: `Node measures ranks on two hosts, behind a node manager on each and with an AF_XDP queue
for every rank: latency, rate, memory and the time to the first message. Two ranks also
run in turn with ucx_perftest under UCX_TLS=tcp, if that is installed.

Each host's ranks share a CPU. Its manager has another if there are four, or else that one.`,
	}
	cmd.Flags().IntSliceVar(&ranks, "ranks", []int{2, 4, 16, 64}, "numbers of ranks, on both hosts together")
	o.studyCommand(cmd, 3, 200*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.Node(ctx, o.Config, ranks, worker)
	})
	cmd.Flag("device").Hidden, cmd.Flag("attach").Hidden = true, true // It refuses them.
	return cmd
}

func overlapCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{64 << 20}}}
	cmd := &cobra.Command{
		Use:   "overlap",
		Short: "Measure how much of a send a computation hides",
		Long: `Overlap times a 64 MiB send, a computation of equal length, and the two together, with
and without a core for the engine (Config.EngineCPUs). The share that is hidden is
(send + compute - together) / send. The peer runs on the engine's core in both cases.`,
	}
	return o.studyCommand(cmd, 3, time.Second, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.Overlap(ctx, o.Config, worker)
	})
}

func shmCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{8, 1 << 20}}}
	cmd := &cobra.Command{
		Use:   "shm",
		Short: "Measure shared memory beside UCX",
		Long: `Shm measures two processes on this host, in turn with ucx_perftest under UCX_TLS=posix.
It needs no privileges. Without ucx_perftest, from ucx-utils, UCX's rows are dashes.`,
	}
	cmd.Flags().Var(&o.Sizes, "sizes", "message sizes, in bytes or with K or M")
	return o.studyCommand(cmd, 7, 200*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.SharedMemory(ctx, o.Config, worker)
	})
}
