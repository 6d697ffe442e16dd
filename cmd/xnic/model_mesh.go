package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/model/mesh"
	"github.com/xnic-net/xnic/internal/tool/model/quantity"
)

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
		if m.Width, m.Height, err = mesh.ParseShape(args[0]); err != nil {
			return nil, err
		}
		return mesh.Predict(m, loads)
	})
}
