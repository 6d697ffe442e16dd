package launch

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xnic-net/xnic/pmi/hosts"
)

// mpirun makes no key, so a job that it starts over xnic needs a key file.
const (
	keyFileVariable = "XNIC_KEY_FILE"
	defaultKeyFile  = `"$HOME/.xnic-key"` // as written for a shell
)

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
	// Open MPI 5 maps bound ranks by core unless told otherwise, and then oversubscribes the first host with all of them.
	mapping := "slot"
	if c.Placement == hosts.Cyclic {
		mapping = "node"
	}
	words = append(words, "--oversubscribe", "--bind-to", binding, "--map-by", mapping)
	words = append(words, j.mpirunLoginFlags(c, sites)...)
	if c.MPI {
		words = append(words, strings.Fields(openMPIOverXnic(words[0]))...)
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

// openMPIOverXnic selects the components that use libfabric, for the version of an mpirun.
// Open MPI 5 has no pt2pt component, and carries one-sided traffic on a BTL.
func openMPIOverXnic(mpirun string) string {
	ctx, cancel := context.WithTimeout(context.Background(), versionTimeout)
	defer cancel()
	version, _ := exec.CommandContext(ctx, mpirun, "--version").Output() // Without an answer, the newer version is assumed.
	if bytes.Contains(version, []byte(") 4.")) {
		return "--mca pml cm --mca mtl ofi --mca btl self --mca osc sm,pt2pt"
	}
	return "--mca pml cm --mca mtl ofi --mca btl self,sm,ofi --mca osc sm,rdma"
}

const versionTimeout = 10 * time.Second

// xnicVariables are the prefixes of the settings that the provider needs on every host.
var xnicVariables = []string{"XNIC_", "FI_XNIC_", "FI_PROVIDER_PATH=", "IPATH_NO_BACKTRACE="}

// mpirunExports returns a program's -x options. Open MPI 4 applies each to one program only.
func (j *job) mpirunExports(c *Config, p *program, given Program) (words []string) {
	settings := slices.Concat(c.Env, given.Env)
	if c.MPI {
		for _, setting := range slices.Concat(j.Env, p.Env) {
			if isOneOf(xnicVariables, setting) {
				settings = append(settings, setting)
			}
		}
		settings = append(settings, "FI_PROVIDER=xnic")
	}
	values := make(map[string]string)
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = value
	}
	delete(values, jobKeyVariable)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		setting := name + "=" + values[name]
		if value, set := os.LookupEnv(name); set && value == values[name] {
			setting = name // The user may never have typed the value, which may be a secret.
		}
		words = append(words, "-x", shellQuote(setting))
	}
	if c.MPI && j.getenv(p, keyFileVariable) == "" {
		words = append(words, "-x", keyFileVariable+"="+defaultKeyFile)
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
		entries = append(entries, fmt.Sprintf("%s:%d", sites[node].Host.Name, count))
	}
	return strings.Join(entries, ",")
}
