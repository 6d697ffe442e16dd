package launch

import (
	"debug/elf"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
	if c.MPI && j.getenv(&j.Programs[0], keyFileVariable) == "" {
		commands = append(commands, "test -e "+defaultKeyFile+" || xnic keygen -o "+defaultKeyFile+"    # every host needs this file")
	}
	if needsLoginScript(sites) {
		commands = append(commands, j.loginScriptCommand(sites))
	}
	commands = append(commands, strings.Join(j.mpirunLine(c, sites), " "))
	return failuref(statusFailed, "%s uses Open MPI, whose ranks would each run alone under xnic run "+
		"(--open-mpi-singletons allows that). Start it with Open MPI's mpirun:\n  %s", subject, strings.Join(commands, "\n  "))
}
