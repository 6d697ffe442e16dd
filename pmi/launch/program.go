package launch

import (
	"cmp"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/pmi/hosts"
)

// A Program is one of the programs of a job. Its ranks follow those of the program before it.
type Program struct {
	Args  []string     // the program and its arguments
	Env   []string     // NAME=VALUE, on top of Config.Env
	Dir   string       // default: Config.Dir
	Ranks int          // default: one for each slot
	Hosts []hosts.Host // in place of Config.Hosts; if one program has hosts, all must
}

// ColonHint ends an error that may come of a colon that was meant as an argument.
const ColonHint = "A colon on its own starts another program. To pass one as an argument, put -- before the program."

// A program is a Program as the hosts are told of it. Its index is MPI_APPNUM.
type program struct {
	Args []string
	Env  []string // on top of the job's
	Dir  string   // absolute
	End  int      // the rank after its last
}

func (p program) complete() bool { return len(p.Args) > 0 && filepath.IsAbs(p.Dir) }

// appNum returns the index of a rank's program.
func (j *job) appNum(rank int) int {
	return slices.IndexFunc(j.Programs, func(p program) bool { return rank < p.End })
}

func (j *job) programOf(rank int) *program { return &j.Programs[j.appNum(rank)] }

// getenv returns the value that a variable has for the ranks of p.
func (j *job) getenv(p *program, name string) string {
	for _, setting := range slices.Backward(slices.Concat(j.Env, p.Env)) {
		if value, ok := strings.CutPrefix(setting, name+"="); ok {
			return value
		}
	}
	return ""
}

// findProgram looks as a shell would that had the program's directory and PATH.
func (j *job) findProgram(p *program) (string, error) {
	name := p.Args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	search := cmp.Or(j.getenv(p, "PATH"), "/usr/local/bin:/usr/bin:/bin")
	for _, dir := range filepath.SplitList(search) {
		if path, err := exec.LookPath(filepath.Join(p.resolve(dir), name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w in PATH", fs.ErrNotExist)
}

// resolve returns what a path means to the program's ranks.
func (p *program) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.Dir, path)
}
