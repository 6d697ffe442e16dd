package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/chart"
	"github.com/xnic-net/xnic/pmi"
)

type fitOptions struct {
	study
	output, plot, base string
	baseProfile        *model.Profile // read from base
}

func modelFitCommand() *cobra.Command {
	o := fitOptions{study: study{
		name:  "fit",
		short: "Measure a pair of endpoints, and make a profile",
		long: `Fit measures messages of 8 B to 4 MiB between two endpoints, and reports LogGP's
parameters. A third of the sizes are left out of the fit, to test it.

As a job it measures between rank 0 and the first rank on another host, or else rank 1,
and rank 0 writes the files. By itself it builds two hosts out of network namespaces or,
without root, runs two processes on this host.

Name the profile in XNIC_PROFILE to have it set the eager limit and pick algorithms.`,
		example: `  xnic run -n 2 --hosts a,b xnic model fit -o cluster.json --plot fit.svg
  xnic run -n 2 xnic model fit --base cluster.json -o cluster.json`,
		run:    bench.Fit,
		config: bench.Config{Rounds: 7, Duration: 10 * time.Millisecond},
	}}
	cmd := o.command()
	cmd.RunE = o.fit
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "save the profile in `FILE`")
	cmd.Flags().StringVar(&o.plot, "plot", "", "plot measured against predicted times in `FILE`, as SVG")
	cmd.Flags().StringVar(&o.base, "base", "", "take the path that is not measured, network or shared memory, from the profile in `FILE`")
	return cmd
}

func (o *fitOptions) fit(cmd *cobra.Command, _ []string) error {
	// The variable may name the file that is about to be made, and must not affect the measurement.
	if err := os.Unsetenv(profileVariable); err != nil {
		return err
	}
	if err := o.checkFiles(); err != nil {
		return err
	}
	measured, err := o.measure(cmd)
	report, ok := measured.(*bench.FitReport)
	if !ok {
		return err
	}
	err = errors.Join(err, o.saveProfile(cmd, report))
	if o.plot != "" {
		err = errors.Join(err, chart.Fit(o.plot, report.Fit))
	}
	return err
}

// checkFiles fails before the measurement if its results could not be saved.
// The files exist only on rank 0's host.
func (o *fitOptions) checkFiles() (err error) {
	if pmi.Launched() && cmp.Or(os.Getenv("PMI_RANK"), os.Getenv("PMI_ID")) != "0" {
		return nil
	}
	for _, name := range []string{o.output, o.plot} {
		if err := unix.Access(filepath.Dir(name), unix.W_OK); name != "" && err != nil && unix.Access(name, unix.W_OK) != nil {
			return fmt.Errorf("cannot write %s: %w", name, err)
		}
	}
	switch {
	case o.base == "":
		return nil
	case o.output == "":
		return errors.New("--base adds to a saved profile, so it needs -o")
	}
	o.baseProfile, err = model.Load(o.base)
	return err
}

func (o *fitOptions) saveProfile(cmd *cobra.Command, report *bench.FitReport) error {
	if o.output == "" {
		cmd.PrintErrln("no profile was saved: -o names a file for it")
		return nil
	}
	profile := report.Profile(o.baseProfile)
	text, err := profile.Text()
	if err == nil {
		err = os.WriteFile(o.output, text, 0o666)
	}
	if err == nil {
		cmd.PrintErrf("saved %s, with an eager limit of %d B\n", o.output, profile.EagerLimit)
	}
	return err
}
