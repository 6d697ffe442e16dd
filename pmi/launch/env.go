package launch

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// pmiFD is the descriptor on which a rank finds its PMI server.
const pmiFD = 3

// Each list holds prefixes of NAME=VALUE.
var (
	// hostVariables describe a host or a login, and would be wrong anywhere else.
	hostVariables = []string{
		"HOME=", "USER=", "LOGNAME=", "SHELL=", "HOST=", "HOSTNAME=", "TMPDIR=",
		"DISPLAY=", "XAUTHORITY=", "KRB5CCNAME=", "DBUS_SESSION_BUS_ADDRESS=",
		"SSH_", "XDG_RUNTIME_DIR=", "XDG_SESSION_", "SLURMD_NODENAME=", "SLURM_NODEID=",
	}
	// launcherVariables would tie a rank to a launcher that started this one.
	launcherVariables = []string{"PMI_", "PMIX_"}
)

func isOneOf(prefixes []string, setting string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(setting, p) })
}

// portableEnv returns the part of the launcher's environment that every rank gets.
func portableEnv(env []string) []string {
	return slices.DeleteFunc(env, func(s string) bool { return isOneOf(hostVariables, s) || isOneOf(launcherVariables, s) })
}

// rankEnv returns a rank's whole environment. The last setting of a name counts.
func (j *job) rankEnv(host string, rank, localRank, localRanks int) []string {
	own := slices.DeleteFunc(os.Environ(), func(s string) bool { return !isOneOf(hostVariables, s) })
	return slices.Concat(own, j.Env, []string{
		"PMI_FD=" + strconv.Itoa(pmiFD),
		"PMI_RANK=" + strconv.Itoa(rank),
		"PMI_SIZE=" + strconv.Itoa(len(j.Mapping)),
		"PMI_HOSTNAME=" + host,
		"MPI_LOCALRANKID=" + strconv.Itoa(localRank),
		"MPI_LOCALNRANKS=" + strconv.Itoa(localRanks),
		"XNIC_HOST=" + host,
		j.tag(j.Mapping[rank]),
	})
}

// findProgram looks as a shell would that had the job's directory and PATH.
func (j *job) findProgram() (string, error) {
	name := j.Args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	search := cmp.Or(j.getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")
	for _, dir := range filepath.SplitList(search) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(j.Dir, dir)
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w in PATH", fs.ErrNotExist)
}
