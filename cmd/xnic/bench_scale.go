package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

func scaleCommand() *cobra.Command {
	var o benchOptions
	var load bench.Load
	cmd := &cobra.Command{
		Use:   "scale",
		Short: "Measure latency with many peers, many receives and a busy garbage collector",
		Long: `Scale measures the round trip of 8 B messages: alone, with idle peers connected to both
ends, and with receives posted on other tags at both. It also measures the memory of an idle
peer, and the tail of the round trip while the client keeps its garbage collector busy.`,
	}
	cmd.Flags().IntVar(&load.Peers, "peers", 1000, "how many idle peers")
	cmd.Flags().IntVar(&load.Receives, "receives", 100_000, "how many posted receives")
	cmd.Flags().IntVar(&load.HeapMiB, "heap", 32, "the MiB of small objects that the collector has to mark")
	return o.studyCommand(cmd, 7, 500*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.Scale(ctx, o.Config, load, worker)
	})
}
