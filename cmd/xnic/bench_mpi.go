package main

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

type mpiOptions struct {
	benchOptions
	compiler   string
	hpccRounds int
}

func mpiCommand() *cobra.Command {
	var o mpiOptions
	o.Sizes = bench.Sizes{8, 1 << 10, 64 << 10, 1 << 20}
	cmd := &cobra.Command{
		Use:   "mpi",
		Short: "Measure one MPI program over xnic, libfabric's tcp and UCX",
		Long: `Mpi builds two hosts out of network namespaces, gives each a CPU, and runs one MPICH
program over each transport in turn. Where hpcc and Open MPI are installed, it then does
the same with hpcc.

It needs root, an MPICH that has both libfabric and UCX, and the provider from make ofi,
beside this command or in FI_PROVIDER_PATH. make test-ofi puts all of that in build.`,
		Example: `  sudo build/xnic bench mpi
  sudo xnic bench mpi --mpicc /opt/mpich/bin/mpicc --sizes 8 --hpcc-rounds 0`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.compiler, "mpicc", "", "MPICH's compiler `PROGRAM` (default mpich/bin/mpicc in this command's folder)")
	flags.IntVar(&o.hpccRounds, "hpcc-rounds", 1, "how many rounds of hpcc to take the medians of")
	flags.Var(&o.Sizes, "sizes", "message sizes, in bytes or with K or M")
	o.commonFlags(cmd, 5, 75*time.Millisecond)
	return cmd
}

func (o *mpiOptions) run(cmd *cobra.Command, _ []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	o.Progress = cmd.ErrOrStderr()
	compiler := cmp.Or(o.compiler, filepath.Join(filepath.Dir(self), "mpich/bin/mpicc"))
	report, err := bench.MPI(cmd.Context(), bench.MPIConfig{Config: o.Config, Self: self, Compiler: compiler, HPCCRounds: o.hpccRounds})
	if err != nil {
		return err
	}
	return o.print(cmd, report)
}
