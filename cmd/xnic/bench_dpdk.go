package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

func dpdkStudyCommand() *cobra.Command {
	o := benchOptions{Config: bench.Config{Sizes: bench.Sizes{8, 64, 1 << 10, 8 << 10, 64 << 10, 1 << 20}}}
	cmd := &cobra.Command{
		Use:   "dpdk",
		Short: "Measure the DPDK device",
		Long: `Dpdk measures 8 B messages over DPDK's net_af_xdp on a veth pair, in turn with xnic's own
AF_XDP device in the same attach mode. Over net_memif, which needs no kernel, it measures
what the protocol itself can do with one core at each end, sealed and trusted.

It needs a build with DPDK, such as make dpdk gives, but no card and no huge pages.`,
	}
	cmd.Flags().Var(&o.Sizes, "sizes", "message sizes over net_memif, in bytes or with K or M")
	o.studyCommand(cmd, 5, 100*time.Millisecond, func(ctx context.Context, worker []string) (fmt.Stringer, error) {
		return bench.DPDK(ctx, o.Config, worker)
	})
	for _, refused := range []string{"device", "attach", "protection"} {
		cmd.Flag(refused).Hidden = true
	}
	return cmd
}
