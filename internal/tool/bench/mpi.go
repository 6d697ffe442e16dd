package bench

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const mpiCompiler = "mpicc.mpich"

//go:embed mpi
var mpiSources embed.FS

var errNoMPI = errors.New(mpiCompiler + " is not installed; Debian has it in mpich and libmpich-dev")

// An mpiProgram is one of those in the folder mpi, compiled. Its owner removes it.
type mpiProgram struct {
	*scratch
	path string
}

// buildMPI compiles mpi/NAME.c with an MPI's compiler. If there is none, the error
// matches exec.ErrNotFound.
func buildMPI(ctx context.Context, compiler, name string) (*mpiProgram, error) {
	compiler, err := exec.LookPath(compiler)
	if err != nil {
		return nil, fmt.Errorf("find the MPI's compiler: %w", err)
	}
	libraries, err := filepath.Abs(filepath.Join(compiler, "../../lib"))
	if err != nil {
		return nil, err
	}
	s, err := newScratch()
	if err != nil {
		return nil, err
	}
	p := &mpiProgram{s, filepath.Join(s.dir, name)}
	var said []byte
	if err = os.CopyFS(s.dir, mpiSources); err == nil {
		// With -rdynamic, the MPI library calls the function in disconnect.c.
		sources := filepath.Join(s.dir, "mpi")
		cmd := exec.CommandContext(ctx, compiler, "-O2", "-rdynamic", "-Wl,-rpath,"+libraries, "-o", p.path,
			filepath.Join(sources, name+".c"), filepath.Join(sources, "disconnect.c"))
		// The wrapper from conda-forge would call a compiler that is not installed with it.
		cmd.Env = append([]string{"MPICH_CC=cc"}, os.Environ()...)
		said, err = cmd.CombinedOutput()
	}
	if err != nil {
		p.remove()
		return nil, fmt.Errorf("compile the MPI program: %w\n%s", err, said)
	}
	return p, nil
}

// mpichOverTCP returns the environment that keeps MPICH, and UCX below it, from finding
// that lab hosts have one memory.
func mpichOverTCP(iface string) []string {
	return []string{"UCX_TLS=tcp,self", "UCX_NET_DEVICES=" + iface, "MPIR_CVAR_NOLOCAL=1"}
}
