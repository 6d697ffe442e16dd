package launch

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// mpirun's --host takes no port, makes it ignore those of a hostfile, and in Open MPI 4 takes
// no user either. So if a host has either, mpirun logs in through a script that adds them.

// loginScriptVariable is the shell variable that holds the script's path.
const loginScriptVariable = "xnic_login"

func needsLoginScript(sites []site) bool {
	return slices.ContainsFunc(sites, func(s site) bool { return len(s.loginFlags()) > 0 })
}

// mpirunLoginFlags returns the words that tell mpirun how to log in.
func (j *job) mpirunLoginFlags(c *Config, sites []site) []string {
	switch {
	case needsLoginScript(sites):
		// Only this host has the script, so it must make every login.
		return []string{"--mca", "plm_rsh_agent", `"sh $` + loginScriptVariable + `"`, "--mca", "plm_rsh_no_tree_spawn", "1"}
	case len(c.RemoteShell) > 0:
		return []string{"--mca", "plm_rsh_agent", shellQuote(strings.Join(j.RemoteShell, " "))}
	}
	return nil
}

// loginScriptCommand returns the shell command that writes the script.
func (j *job) loginScriptCommand(sites []site) string {
	var cases strings.Builder
	for _, s := range sites {
		if flags := s.loginFlags(); len(flags) > 0 {
			fmt.Fprintf(&cases, ` %s) set -- %s "$@";;`, namePattern(s.Host.Name), shellWords(flags))
		}
	}
	script := fmt.Sprintf(`case $1 in%s esac; exec %s "$@"`, cases.String(), shellWords(j.RemoteShell))
	return fmt.Sprintf(`%[1]s=$(mktemp) && printf '%%s\n' %[2]s >"$%[1]s"`, loginScriptVariable, singleQuote(script))
}

// namePattern matches a host's name as mpirun passes it on, which may be without its domain.
func namePattern(name string) string {
	short, _, hasDomain := strings.Cut(name, ".")
	if _, err := netip.ParseAddr(name); err == nil || !hasDomain {
		return shellQuote(name)
	}
	return shellQuote(name) + "|" + shellQuote(short)
}

func shellWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellQuote(word)
	}
	return strings.Join(quoted, " ")
}
