package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/quantity"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/model/compare"
	"github.com/xnic-net/xnic/internal/tool/model/links"
	"github.com/xnic-net/xnic/internal/tool/model/mesh"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

func modelCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "model",
		Short: "Fit a performance model to a network, and predict with it",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(modelLinksCommand(), modelMeshCommand(), modelFitCommand(), modelPredictCommand(), modelCompareCommand())
	return command
}

func modelCompareCommand() *cobra.Command {
	var cfg compare.Config
	var out printer
	sizes := bench.Sizes{8, 256, 4 << 10, 64 << 10, 1 << 20}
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
			cfg.Sizes = sizes
			cfg.Progress = cmd.ErrOrStderr()
			report, err := compare.Run(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			return out.print(cmd, report)
		},
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&cfg.Ranks, "ranks", []int{4, 6, 8, 13, 16, 32, 48, 64, 100, 256}, "numbers of ranks")
	flags.IntSliceVar(&cfg.RanksPerHost, "per-host", []int{1, 8}, "numbers of ranks on a host")
	flags.Float64SliceVar(&cfg.Gigabits, "gbits", []float64{10, 100}, "rates of the links in Gbit/s")
	flags.Var(&sizes, "sizes", "sizes of a rank's block, or of what is broadcast or reduced")
	out.addFlags(flags)
	return cmd
}

func modelLinksCommand() *cobra.Command {
	path := links.Path{Packet: 1500}
	var query links.Query
	cmd := &cobra.Command{
		Use:   "links RATE[,DELAY[,BIT-ERROR-RATE]]...",
		Short: "Predict a path of buffered links",
		Long: `Links predicts a path of links that store and forward packets. Give each link in turn, from
the sender's on, with its delay one way.

Without noise it gives the bandwidth, latency against load, and the buffers that a burst or
a stall needs. With noise it gives the goodput, and what cutting the noisy links into
buffered segments gains.`,
		Example: `  xnic model links 100Gbit,1us 10Gbit,5us 25Gbit,1us --burst 1MiB --stall 100us
  xnic model links 10Gbit,5ms,1e-7 --segments 1,4,16`,
	}
	cmd.Flags().Var(&path.Packet, "packet", "the size of a packet on the wire")
	cmd.Flags().Var(&query.Loads, "load", "offered loads, as rates or shares of the bandwidth (default 10%,30%,50%,70%,90%)")
	cmd.Flags().Var(&query.Burst, "burst", "find the buffers for a burst of this size, such as 64KiB")
	cmd.Flags().Var(&query.Stall, "stall", "find the buffers for a link that stops this long, such as 100us")
	cmd.Flags().IntSliceVar(&query.Segments, "segments", nil, "numbers of segments for each noisy link (default 1,2,4,8,16)")
	cmd.Flag("burst").DefValue = ""
	cmd.Flag("stall").DefValue = ""
	return networkModelCommand(cmd, func(args []string) (fmt.Stringer, error) {
		for _, arg := range args {
			link, err := links.ParseLink(arg)
			if err != nil {
				return nil, err
			}
			path.Links = append(path.Links, link)
		}
		return links.Predict(path, query)
	})
}

// networkModelCommand completes cmd, so that it prints what predict makes of its arguments.
func networkModelCommand(cmd *cobra.Command, predict func(args []string) (fmt.Stringer, error)) *cobra.Command {
	var out printer
	cmd.Flags().BoolVar(&out.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("describe the network, as in:\n%s", cmd.Example)
		}
		report, err := predict(args)
		if err != nil {
			return err
		}
		return out.print(cmd, report)
	}
	return cmd
}

func modelMeshCommand() *cobra.Command {
	m := mesh.Mesh{Rate: 10e9, Hop: 50e-9, Flit: 16, Packet: 4 << 10}
	var loads quantity.Loads
	cmd := &cobra.Command{
		Use:   "mesh WIDTHxHEIGHT",
		Short: "Predict a wormhole mesh",
		Long: `Mesh predicts a wormhole mesh with dimension-order routing, in which every node sends to
all others alike. It gives the load at which the mesh saturates, latency against distance,
and latency against load up to 70% of saturation.`,
		Example: "  xnic model mesh 8x8 --rate 100Gbit --hop 5ns --packet 4KiB",
		Args:    cobra.MaximumNArgs(1),
	}
	cmd.Flags().Var(&m.Rate, "rate", "the rate of a link, each way")
	cmd.Flags().Var(&m.Hop, "hop", "the time that a flit takes through a router and a link")
	cmd.Flags().Var(&m.Flit, "flit", "the size of a flit")
	cmd.Flags().Var(&m.Packet, "packet", "the size of a packet")
	cmd.Flags().Var(&loads, "load", "what each node offers, as rates or shares of saturation (default 10%,30%,50%,70%)")
	return networkModelCommand(cmd, func(args []string) (_ fmt.Stringer, err error) {
		m.Width, m.Height, err = mesh.ParseShape(args[0])
		if err != nil {
			return nil, err
		}
		return mesh.Predict(m, loads)
	})
}
