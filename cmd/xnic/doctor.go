package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/doctor"
	"github.com/xnic-net/xnic/internal/tool/doctor/cluster"
	"github.com/xnic-net/xnic/pmi"
)

type doctorOptions struct {
	cluster.Config
	printer
}

func doctorCommand() *cobra.Command {
	var o doctorOptions
	cmd := &cobra.Command{
		Use:   "doctor [IFACE | PCI_ADDRESS]",
		Short: "Say what this host or cluster can do, and how to mend what it cannot",
		Long: `Describes each interface, says which device xnic would use on it, and gives the
command that mends each shortfall. It changes nothing and needs no privileges.
IFACE lists names or subnets, and defaults to XNIC_IFACE; without one, the best
interface decides the exit status.

For a DPDK port it checks huge pages, the bound driver and the IOMMU. Name it by its
PCI address, or in XNIC_DPDK_ARGS; the latter decides the exit status only under
XNIC_DEVICE=dpdk.

Under a launcher it opens an endpoint on each host, as any job would, and checks
every pair of hosts: whether they reach each other, by which path, with what MTU
and latency.

Exit status: 0 healthy, 1 the check could not run, 2 degraded (messages arrive,
but through kernel UDP or in small packets), 3 broken.`,
		Example: `  xnic doctor eth1
  xnic doctor 0000:3b:00.0
  xnic run --hosts 'n[01-16]' xnic doctor --port 7400`,
		Args: cobra.MaximumNArgs(1),
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.json, "json", false, "print the report as JSON")
	flags.Uint16Var(&o.Port, "port", 0, "under a launcher, the UDP port to check (default any)")
	flags.DurationVar(&o.Timeout, "timeout", 3*time.Second, "under a launcher, how long a host may stay silent")
	return cmd
}

func (o *doctorOptions) run(cmd *cobra.Command, args []string) error {
	o.Interface = cmp.Or(append(args, os.Getenv("XNIC_IFACE"))...)
	switch {
	case o.Timeout <= 0:
		return errors.New("--timeout must be above zero")
	case pmi.Launched():
		return o.checkCluster(cmd)
	case cmd.Flags().Changed("port"):
		return errors.New("--port is checked between hosts: start the doctor with xnic run")
	}
	return o.checkHost(cmd)
}

func (o *doctorOptions) checkHost(cmd *cobra.Command) error {
	facts, err := doctor.Gather(o.Interface)
	if err != nil {
		return err
	}
	report := doctor.Judge(facts)
	return o.conclude(cmd, report, report.Level)
}

func (o *doctorOptions) checkCluster(cmd *cobra.Command) error {
	launcher, err := pmi.Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer launcher.Close()
	report, err := cluster.Check(cmd.Context(), launcher, o.Config)
	// A launcher kills a job that drops its connection, maybe before the report is printed.
	err = cmp.Or(err, launcher.Finalize(cmd.Context()))
	switch alone := errors.Is(err, cluster.ErrOneHost); {
	case err != nil && !alone:
		return err
	case launcher.Rank() != 0:
		return nil
	case alone:
		cmd.PrintErrln("All ranks are on one host, so there are no pairs to check.")
		return o.checkHost(cmd)
	}
	return o.conclude(cmd, report, report.Level)
}

func (o *doctorOptions) conclude(cmd *cobra.Command, report fmt.Stringer, level doctor.Level) error {
	err := o.print(cmd, report)
	if status := level.ExitStatus(); err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
