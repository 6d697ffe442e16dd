package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const openMPILauncher = "mpirun.openmpi"

// whyNotUnderOpenMPI says why a program of a Debian package will not run, or returns "" if it will.
func whyNotUnderOpenMPI(rounds int, program, debianPackage string) string {
	if rounds < 1 {
		return "no round was asked for"
	}
	for _, needed := range []string{program, openMPILauncher} {
		if _, err := exec.LookPath(needed); err != nil {
			return fmt.Sprintf("%s is not installed; install Debian's %s and openmpi-bin", needed, debianPackage)
		}
	}
	return ""
}

// inputs returns the folder that holds the programs' inputs, and in which they run.
func (s *mpiStudy) inputs() string { return filepath.Join(s.tempDir.path, "mpi") }

// runUnderOpenMPI runs a program on both hosts.
func (s *mpiStudy) runUnderOpenMPI(transport string, program ...string) error {
	path, err := exec.LookPath(program[0])
	if err != nil {
		return err
	}
	rank := s.pinned(append([]string{path}, program[1:]...)...)
	// The settings leave Open MPI no other transport. By default it excludes the tcp provider,
	// and uses UCX only on InfiniBand.
	settings := []string{"pml=cm", "mtl=ofi", "mtl_ofi_provider_include=" + transport}
	if transport == overUCX {
		settings = []string{"pml=ucx", "pml_ucx_tls=any", "pml_ucx_devices=any"}
	}
	settings = append(settings, "btl=self", "mpi_yield_when_idle=0", "plm_rsh_agent="+s.shell, "orte_tmpdir_base="+s.tempDir.alias())
	env := collect(settings, func(setting string) string { return "OMPI_MCA_" + setting })
	// mpirun listens on every address, so it too runs on a lab host.
	mpirun := []string{openMPILauncher, "--allow-run-as-root", "--host", hostList(s.lab.Hosts), "--wdir", s.inputs(), "--bind-to", "none"}
	argv := []string{s.shell, s.client.host.Addr.String(), lab.ExecLine(append(mpirun, rank...))}
	_, err = s.runOver(transport, append(env, "OMP_NUM_THREADS=1"), argv)
	return err
}
