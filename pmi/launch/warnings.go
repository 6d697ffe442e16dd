package launch

import (
	"fmt"
	"slices"
	"strings"
)

func warningf(format string, args ...any) []byte {
	return fmt.Appendf(nil, "xnic: warning: %s\n", fmt.Sprintf(format, args...))
}

// warnf keeps a line for the launcher to print before the job starts.
func (j *job) warnf(format string, args ...any) {
	line := string(warningf(format, args...))
	if !slices.Contains(j.warnings, line) {
		j.warnings = append(j.warnings, line)
	}
}

// warnOfOverridden names the caller's settings that the job replaces with its own.
func (j *job) warnOfOverridden(c *Config) {
	own := j.identity("", 0, 0, 0)
	if c.MPI {
		own = append(own, jobKeyVariable+"=")
	}
	for _, p := range c.programs() {
		for _, setting := range slices.Concat(c.Env, p.Env) {
			name, _, _ := strings.Cut(setting, "=")
			if slices.ContainsFunc(own, func(s string) bool { return strings.HasPrefix(s, name+"=") }) {
				j.warnf("your value of %s is not used, because the launcher sets that variable", name)
			}
		}
	}
}

// mpiCalls gives the MPI function behind each PMI request that the server refuses.
var mpiCalls = map[string]string{
	"spawn":          "MPI_Comm_spawn",
	"publish_name":   "MPI_Publish_name",
	"unpublish_name": "MPI_Unpublish_name",
	"lookup_name":    "MPI_Lookup_name",
}

// refused names an unsupported request, once on each host. MPICH's own error does not say
// that the launcher is the cause. The job goes on, since the program may handle the error.
func (a *agent) refused(rank int, request string) {
	if _, named := a.refusals.LoadOrStore(request, true); named {
		return
	}
	a.emit(kindStderr, warningf("rank %d on host %s sent the PMI request %s (%s), which xnic run does not support: "+
		"start the job with MPICH's mpiexec", rank, a.ranks[0].host, request, mpiCalls[request]))
}
