package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/model/links"
)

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
	cmd.Flag("burst").DefValue, cmd.Flag("stall").DefValue = "", ""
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
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("describe the network, as in:\n%s", cmd.Example)
		}
		report, err := predict(args)
		if err != nil {
			return err
		}
		if *asJSON {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(report)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
		return err
	}
	return cmd
}
