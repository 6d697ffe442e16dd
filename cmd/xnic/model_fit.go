package main

import (
	"bytes"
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
	"github.com/xnic-net/xnic/internal/tool/model/chart"
	"github.com/xnic-net/xnic/pmi"
)

type fitOptions struct {
	benchOptions
	output, plot, base string
}

func modelFitCommand() *cobra.Command {
	var o fitOptions
	cmd := &cobra.Command{
		Use:   "fit",
		Short: "Measure a pair of endpoints, and make a profile",
		Long: `Fit measures messages of 8 B to 4 MiB between two endpoints, and reports LogGP's
parameters. A third of the sizes are left out of the fit, to test it.

As a job it measures between rank 0 and the first rank on another host, or else rank 1,
and rank 0 writes the files. By itself it builds two hosts out of network namespaces or,
without root, runs two processes on this host.

Name the profile in XNIC_PROFILE to have it set the eager limit and pick algorithms.`,
		Example: `  xnic run -n 2 --hosts a,b xnic model fit -o cluster.json --plot fit.svg
  xnic run -n 2 xnic model fit --base cluster.json -o cluster.json`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	o.commonFlags(cmd, 7, 10*time.Millisecond)
	cmd.Flags().StringVarP(&o.output, "output", "o", "", "save the profile in `FILE`")
	cmd.Flags().StringVar(&o.plot, "plot", "", "plot measured against predicted times in `FILE`, as SVG")
	cmd.Flags().StringVar(&o.base, "base", "", "take the path that is not measured, network or shared memory, from the profile in `FILE`")
	return cmd
}

func (o *fitOptions) run(cmd *cobra.Command, _ []string) error {
	o.Progress = cmd.ErrOrStderr()
	// It may name the file that is about to be made, and must not sway what is measured.
	if err := os.Unsetenv(profileVariable); err != nil {
		return err
	}
	if err := o.checkFiles(); err != nil {
		return err
	}
	report, err := o.measure(cmd)
	if err != nil || report == nil {
		return err
	}
	return errors.Join(o.print(cmd, report), o.save(report), o.draw(report))
}

// checkFiles spares a measurement that could not be saved. The files are on rank 0's host alone.
func (o *fitOptions) checkFiles() error {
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
	_, err := model.Load(o.base)
	return err
}

func (o *fitOptions) measure(cmd *cobra.Command) (*bench.FitReport, error) {
	if pmi.Launched() {
		return bench.FitJob(cmd.Context(), o.Config)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return bench.FitLocal(cmd.Context(), o.Config, []string{self, benchWorker})
}

func (o *fitOptions) save(report *bench.FitReport) (err error) {
	if o.output == "" {
		fmt.Fprintln(o.Progress, "no profile was saved: -o names a file for it")
		return nil
	}
	var base *model.Profile
	if o.base != "" {
		if base, err = model.Load(o.base); err != nil {
			return err
		}
	}
	profile := report.Profile(base)
	text, err := profile.Text()
	if err == nil {
		err = os.WriteFile(o.output, text, 0o666)
	}
	if err == nil {
		fmt.Fprintf(o.Progress, "saved %s, with an eager limit of %d B\n", o.output, profile.EagerLimit)
	}
	return err
}

func (o *fitOptions) draw(report *bench.FitReport) error {
	if o.plot == "" {
		return nil
	}
	var svg bytes.Buffer
	if err := chart.Write(&svg, report.Fit); err != nil {
		return err
	}
	return os.WriteFile(o.plot, svg.Bytes(), 0o666)
}
