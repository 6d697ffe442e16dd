package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

const profileVariable = "XNIC_PROFILE"

type predictOptions struct {
	printer
	sizes    bench.Sizes
	question model.Question
	profile  string
	gigabits float64
	latency  time.Duration
}

func modelPredictCommand() *cobra.Command {
	o := predictOptions{sizes: bench.Sizes{64 << 10}}
	cmd := &cobra.Command{
		Use:   "predict OPERATION",
		Short: "Predict how long a collective takes by each algorithm",
		Long: `Predict prices a collective from a profile or, without one, from assumed figures.
--gbits and --latency ask about another network with the same overheads. Its cores are
taken to keep up with its links, and its switches never to block.`,
		Example: "  xnic model predict allgather --hosts 1024 --gbits 100 --size 64K",
		Args:    cobra.ExactArgs(1),
		RunE:    o.run,
	}
	flags := cmd.Flags()
	flags.IntVar(&o.question.Hosts, "hosts", 2, "how many hosts")
	flags.IntVar(&o.question.RanksPerHost, "per-host", 1, "how many ranks on each")
	flags.Var(&o.sizes, "size", "the `size` of a rank's block, or of what is broadcast or reduced, in bytes or with K or M")
	flags.StringVar(&o.profile, "profile", "", "the profile's `FILE` (default "+profileVariable+")")
	flags.Float64Var(&o.gigabits, "gbits", 0, "the rate of each host's link in Gbit/s (default the profile's)")
	flags.DurationVar(&o.latency, "latency", 0, "the network's latency, L (default the profile's)")
	flags.BoolVar(&o.json, "json", false, "print the results as JSON")
	return cmd
}

func (o *predictOptions) run(cmd *cobra.Command, args []string) (err error) {
	o.question.Operation, err = plan.ParseOperation(args[0])
	if err != nil {
		return err
	}
	o.question.Size = o.sizes[0]
	if len(o.sizes) > 1 {
		return errors.New("--size takes one size")
	}
	profile := model.Assumed()
	if name := cmp.Or(o.profile, os.Getenv(profileVariable)); name == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "no profile: the figures are assumed, and xnic model fit measures them")
	} else {
		profile, err = model.Load(name)
	}
	if err != nil {
		return err
	}
	if err := o.vary(cmd, profile); err != nil {
		return err
	}
	prediction, err := profile.Predict(o.question)
	if err != nil {
		return err
	}
	return o.print(cmd, prediction)
}

// vary gives the profile the network that the flags describe.
func (o *predictOptions) vary(cmd *cobra.Command, profile *model.Profile) error {
	rate := cmd.Flags().Changed("gbits")
	latency := cmd.Flags().Changed("latency")
	if !rate && !latency {
		return nil
	}
	network := cmp.Or(profile.Network, model.Assumed().Network).LogGP
	if rate {
		if err := model.CheckRate(o.gigabits); err != nil {
			return err
		}
		network.GapPerByte = 8 / o.gigabits
	}
	if latency {
		network.Latency = float64(o.latency)
	}
	profile.Network = network.Path(profile.EagerLimit)
	return profile.Check()
}
