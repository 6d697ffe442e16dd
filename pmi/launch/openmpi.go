package launch

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/pmi/hosts"
)

// Open MPI speaks PMIx and not PMI-1. Each rank that this launcher started would run as
// a job of its own, and the whole would seem to succeed. So such a job is refused: before
// it starts if a program's file shows the library, and otherwise in MPI_Init.

// openMPILibrary matches the libraries of Open MPI 2 to 5. MPICH's end in 12.
var openMPILibrary = regexp.MustCompile(`^libmpi(_\w+)?\.so\.(20|40)$`)

// linksOpenMPI reports whether a program's file on this host asks for Open MPI.
func (j *job) linksOpenMPI(p *program) bool {
	path, err := j.findProgram(p)
	if err != nil {
		return false
	}
	path = p.resolve(path)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false // Opening a FIFO would block.
	}
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	libraries, _ := file.ImportedLibraries() // The loader reports a damaged file.
	return slices.ContainsFunc(libraries, openMPILibrary.MatchString)
}

// refuseOpenMPI returns an error if a program links Open MPI. Otherwise it prepares for
// one that a script starts, or that loads the library later as Python does: it asks
// Open MPI for a component that does not exist. MPI_Init then fails, and prints that
// component's name for the launcher to find.
func (j *job) refuseOpenMPI(c *Config, sites []site) error {
	for i := range j.Programs {
		if p := &j.Programs[i]; j.linksOpenMPI(p) {
			return j.openMPIFailure(strconv.Quote(p.Args[0]), c, sites)
		}
	}
	component := "needs_mpirun_not_" + j.Name
	j.openMPISign = []byte("Component: " + component)
	for i := range j.Programs {
		// Unless it is isolated, Open MPI 4 prints through a daemon that often loses the text.
		j.Programs[i].Env = append(j.Programs[i].Env, "OMPI_MCA_allocator="+component, "OMPI_MCA_ess_singleton_isolated=1")
	}
	return nil
}

func (j *job) openMPIFailure(subject string, c *Config, sites []site) *Failure {
	var commands []string
	if c.MPI && j.getenv(&j.Programs[0], "XNIC_KEY_FILE") == "" {
		commands = append(commands, "test -e "+defaultKeyFile+" || xnic keygen -o "+defaultKeyFile+"    # every host needs this file")
	}
	commands = append(commands, strings.Join(j.mpirunLine(c, sites), " "))
	return failuref(statusFailed, "%s uses Open MPI, whose ranks would each run alone under xnic run "+
		"(--open-mpi-singletons allows that). Start it with Open MPI's mpirun:\n  %s", subject, strings.Join(commands, "\n  "))
}

// defaultKeyFile is written for a shell.
const defaultKeyFile = `"$HOME/.xnic-key"`

// mpirunLine returns the words, quoted for a shell, with which Open MPI 4 and 5 start the job.
func (j *job) mpirunLine(c *Config, sites []site) []string {
	words := []string{mpirunName()}
	if os.Geteuid() == 0 {
		words = append(words, "--allow-run-as-root")
	}
	binding := "none"
	if c.BindCores {
		binding = "core:overload-allowed"
	}
	words = append(words, "--oversubscribe", "--bind-to", binding)
	if c.Placement == hosts.Cyclic {
		words = append(words, "--map-by", "node")
	}
	if len(c.RemoteShell) > 0 {
		words = append(words, "--mca", "plm_rsh_agent", shellQuote(strings.Join(j.RemoteShell, " ")))
	}
	if c.MPI {
		words = append(words, strings.Fields(openMPIOverXnic)...)
	}
	first := 0
	for i, given := range c.programs() {
		p := &j.Programs[i]
		if i > 0 {
			words = append(words, ":")
		}
		words = append(words, "--host", shellQuote(slotList(sites, j.Mapping[first:p.End])), "-np", strconv.Itoa(p.End-first))
		words = append(words, j.mpirunExports(c, p, given)...)
		if c.Dir != "" || given.Dir != "" {
			words = append(words, "--wdir", shellQuote(p.Dir))
		}
		for _, arg := range p.Args {
			words = append(words, shellQuote(arg))
		}
		first = p.End
	}
	return words
}

// openMPIOverXnic selects the components that use libfabric.
const openMPIOverXnic = "--mca pml cm --mca mtl ofi --mca osc sm,pt2pt"

// mpirunExports returns a program's -x options. Open MPI 4 applies each to one program only.
func (j *job) mpirunExports(c *Config, p *program, given Program) (words []string) {
	settings := slices.Concat(c.Env, given.Env)
	if c.MPI {
		for _, name := range []string{"FI_PROVIDER_PATH", "FI_XNIC_TOWARD", "XNIC_IFACE", "XNIC_KEY_FILE", "IPATH_NO_BACKTRACE"} {
			if value := j.getenv(p, name); value != "" {
				settings = append(settings, name+"="+value)
			}
		}
		settings = append(settings, "FI_PROVIDER=xnic")
		if j.getenv(p, "XNIC_KEY_FILE") == "" {
			words = append(words, "-x", "XNIC_KEY_FILE="+defaultKeyFile)
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		if value != "" && value == os.Getenv(name) {
			setting = name // The user may never have typed the value, which may be a secret.
		}
		words = append(words, "-x", shellQuote(setting))
	}
	return words
}

// mpirunName avoids plain mpirun where that is MPICH's and Debian's name for Open MPI's exists.
func mpirunName() string {
	path, _ := exec.LookPath("mpirun")
	path, _ = filepath.EvalSymlinks(path) // Without an mpirun, the path is no Hydra's either.
	if _, err := exec.LookPath("mpirun.openmpi"); err == nil && strings.Contains(filepath.Base(path), "hydra") {
		return "mpirun.openmpi"
	}
	return "mpirun"
}

// slotList writes the hosts of some ranks as "a:2,b:1".
func slotList(sites []site, nodeOfRank []int) string {
	counts := make([]int, len(sites))
	for _, node := range nodeOfRank {
		counts[node]++
	}
	var entries []string
	for node, count := range counts {
		if count == 0 {
			continue
		}
		host := sites[node].Host
		entry := fmt.Sprintf("%s:%d", host.Name, count)
		if host.User != "" {
			entry = host.User + "@" + entry
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, ",")
}
