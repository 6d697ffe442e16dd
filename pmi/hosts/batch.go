package hosts

import (
	"fmt"
	"slices"
	"strings"
)

// batchSystems are those that Hydra knows besides Slurm, in the order in which it tries them.
var batchSystems = []struct {
	variable string
	read     func(value string) ([]Host, error)
}{
	{"LOADL_HOSTFILE", ReadFile},
	{"LSB_MCPU_HOSTS", parseLSF},
	{"PE_HOSTFILE", readGridEngine},
	{"PBS_NODEFILE", ReadFile},
	{"COBALT_NODEFILE", ReadFile},
}

// FromAllocation returns the hosts that Slurm, LoadLeveler, LSF, Grid Engine, PBS
// or Cobalt has allocated, or nil and no error outside a batch job. Pass os.Getenv.
func FromAllocation(getenv func(string) string) ([]Host, error) {
	hosts, err := FromSlurm(getenv)
	if hosts != nil || err != nil {
		return hosts, err
	}
	for _, system := range batchSystems {
		value := getenv(system.variable)
		if value == "" {
			continue
		}
		hosts, err := system.read(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", system.variable, err)
		}
		return hosts, nil
	}
	return nil, nil
}

// parseLSF reads names and slots in turn, as in "a 4 b 2".
func parseLSF(text string) ([]Host, error) {
	var all hostSet
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		if err := all.addNameAndSlots(pair); err != nil {
			return nil, err
		}
	}
	if len(all.hosts) == 0 {
		return nil, errNoHosts
	}
	return all.hosts, nil
}

func readGridEngine(path string) ([]Host, error) {
	return readLines(path, (*hostSet).addGridEngineLine)
}

// addGridEngineLine reads "name slots queue processors". A host has a line for
// each of its queues.
func (r *hostSet) addGridEngineLine(line string) error {
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	}
	return r.addNameAndSlots(words)
}

// addNameAndSlots adds the host that the first two words describe.
func (r *hostSet) addNameAndSlots(words []string) error {
	name := words[0]
	if err := checkName(name); err != nil {
		return fmt.Errorf("host %.80q: %w", name, err)
	}
	if len(words) < 2 {
		return fmt.Errorf("host %q: no slot count follows the name", name)
	}
	slots, err := parseCount("the slot count", words[1], MaxRanks)
	if err != nil {
		return fmt.Errorf("host %q: %w", name, err)
	}
	return r.add(Host{Name: name, Slots: slots})
}
