package bench

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// PinCommand is the subcommand of xnic bench that calls Pin.
const PinCommand = "pin"

//go:embed mpi
var mpiSources embed.FS

// These variables select MPICH's transport. MPIR_CVAR_NOLOCAL and UCX_TLS keep MPICH and UCX from
// finding out that lab hosts share their memory.
var (
	mpichOverTCP       = []string{"UCX_TLS=tcp,self", "UCX_NET_DEVICES=" + lab.Interface, "MPIR_CVAR_NOLOCAL=1"}
	mpichOverLibfabric = []string{"MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=" + lab.Interface}
	mpichOverUCX       = slices.Concat(mpichOverTCP,
		[]string{"MPIR_CVAR_CH4_NETMOD=ucx", "UCX_TCP_TX_SEG_SIZE=64k", "UCX_TCP_RX_SEG_SIZE=256k"})
)

func (h *Harness) mpicc() string {
	return cmp.Or(h.Compiler, filepath.Join(filepath.Dir(h.self), "mpich/bin/mpicc"))
}

// mpiProgram returns the command line of mpi/NAME.c, up to the duration that each program takes
// first. It compiles the program on first use. If there is no compiler, it returns missing.
func (h *Harness) mpiProgram(compiler, name string, missing error) ([]string, error) {
	compiler, err := exec.LookPath(compiler)
	if err != nil {
		return nil, missing
	}
	if h.oneCPU() {
		return nil, needsOwnCPU
	}
	libraries, err := filepath.Abs(filepath.Join(compiler, "../../lib"))
	if err := errors.Join(err, h.needTempDir()); err != nil {
		return nil, err
	}
	argv := []string{filepath.Join(h.tempDir.path, name), fmt.Sprint(h.Duration.Seconds())}
	if _, err := os.Stat(argv[0]); err == nil {
		return argv, nil
	}
	if err := os.CopyFS(h.tempDir.path, mpiSources); err != nil {
		return nil, err
	}
	// With -rdynamic, the MPI library calls the function in disconnect.c.
	sources := filepath.Join(h.tempDir.path, "mpi")
	cmd := exec.CommandContext(h.ctx, compiler, "-O2", "-rdynamic", "-Wl,-rpath,"+libraries, "-o", argv[0],
		filepath.Join(sources, name+".c"), filepath.Join(sources, "disconnect.c"))
	// The wrapper from conda-forge would call a compiler that is not installed with it.
	cmd.Env = append([]string{"MPICH_CC=cc"}, os.Environ()...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the MPI program: %w\n%s", err, output)
	}
	return argv, nil
}

func hostList(hosts []*lab.Host) string {
	return strings.Join(collect(hosts, func(h *lab.Host) string { return h.Addr.String() }), ",")
}

// pinned returns the command line of a rank that has one CPU.
func (h *Harness) pinned(program ...string) []string {
	return append([]string{h.self, "bench", PinCommand, fmt.Sprintf("%d,%d", h.client.cpus[0], h.server.cpus[0])}, program...)
}

// underLauncher returns a command line that runs a program on both hosts, be it xnic's or MPI's.
func (h *Harness) underLauncher(program ...string) []string {
	return append([]string{h.self, "run", "--stdin=none", "--rsh", h.shell, "--hosts", hostList(h.lab.Hosts)}, h.pinned(program...)...)
}

// A jobOutput is what a job printed, and how many bytes crossed the link meanwhile in both directions.
type jobOutput struct {
	stdout, stderr string
	linkBytes      uint64
}

func (h *Harness) runJob(env, argv []string) (jobOutput, error) {
	before, beforeErr := h.client.host.Netlink().LinkByName(lab.Interface)
	p, err := h.run(placement{}, env, argv...)
	after, afterErr := h.client.host.Netlink().LinkByName(lab.Interface)
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return jobOutput{}, err
	}
	total := func(l netlink.Link) uint64 { return l.Attrs().Statistics.RxBytes + l.Attrs().Statistics.TxBytes }
	return jobOutput{stdout: p.stdout.String(), stderr: p.stderr.String(), linkBytes: total(after) - total(before)}, nil
}

// decodeJob reads count JSON values from a job's output. payload says how many bytes of messages
// each stands for. The link must have carried them all, or the job has found another path.
func decodeJob[T any](out jobOutput, count int, payload func(i int, value T) int) ([]T, error) {
	values := make([]T, count)
	decoder := json.NewDecoder(strings.NewReader(out.stdout))
	due := 0
	for i := range values {
		if err := decoder.Decode(&values[i]); err != nil {
			return nil, fmt.Errorf("the job printed %q: %w", out.stdout, err)
		}
		due += payload(i, values[i])
	}
	if out.linkBytes < uint64(due) {
		return nil, fmt.Errorf("the link carried %d bytes, too few for the %d of the messages", out.linkBytes, due)
	}
	return values, nil
}

// sweepMPICH runs mpi/sweep.c over libfabric's tcp provider or over UCX.
func (h *Harness) sweepMPICH(c Contender) ([]Figures, error) {
	argv, err := h.mpiProgram(h.mpicc(), "sweep", absence(h.mpicc()+" is missing; name with --mpicc an MPICH that has libfabric and UCX"))
	if err != nil {
		return nil, err
	}
	for _, size := range h.Sizes {
		argv = append(argv, strconv.Itoa(size), strconv.Itoa(windowLength(size)))
	}
	env := mpichOverUCX
	if c == Libfabric {
		env = append([]string{"MPIR_CVAR_NOLOCAL=1"}, mpichOverLibfabric...)
	}
	out, err := h.runJob(env, h.underLauncher(argv...))
	if err != nil {
		return nil, err
	}
	type line struct {
		Figures
		Bytes int `json:"bytes"`
	}
	lines, err := decodeJob(out, len(h.Sizes), func(_ int, l line) int { return l.Bytes })
	return collect(lines, func(l line) Figures { return l.Figures }), err
}

// Pin turns a rank into a program that has only the rank's CPU from a list such as "0,1".
func Pin(list string, program []string) error {
	cpus := strings.Split(list, ",")
	rank, err := strconv.ParseUint(cmp.Or(os.Getenv("PMI_RANK"), os.Getenv("OMPI_COMM_WORLD_RANK")), 10, 31)
	if err != nil {
		return fmt.Errorf("read PMI_RANK: %w", err)
	}
	cpu, err := strconv.Atoi(cpus[int(rank)%len(cpus)])
	if err != nil {
		return fmt.Errorf("read the list of CPUs: %w", err)
	}
	return affinity.Do([]int{cpu}, func() error {
		return fmt.Errorf("start %s: %w", program[0], unix.Exec(program[0], program, os.Environ()))
	})
}
