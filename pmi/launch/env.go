package launch

import (
	"os"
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
	return slices.Concat(own, j.Env, j.programOf(rank).Env, j.identity(host, rank, localRank, localRanks))
}

// identity returns the variables that tell a rank its place in the job.
func (j *job) identity(host string, rank, localRank, localRanks int) []string {
	return []string{
		"PMI_FD=" + strconv.Itoa(pmiFD),
		"PMI_RANK=" + strconv.Itoa(rank),
		"PMI_SIZE=" + strconv.Itoa(len(j.Mapping)),
		"PMI_HOSTNAME=" + host,
		"MPI_LOCALRANKID=" + strconv.Itoa(localRank),
		"MPI_LOCALNRANKS=" + strconv.Itoa(localRanks),
		"XNIC_HOST=" + host,
		j.tag(j.Mapping[rank]),
	}
}
