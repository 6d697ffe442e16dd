package launch

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/xnic-net/xnic/internal/affinity"
)

// A core lists the hardware threads of one physical core.
type core []int

// allowedCores returns the cores of this process's affinity, a package at a time.
func allowedCores() ([]core, error) {
	cpus, err := affinity.Allowed()
	if err != nil {
		return nil, err
	}
	return readCores(os.DirFS("/sys/devices/system/cpu"), cpus)
}

func readCores(sys fs.FS, cpus []int) (cores []core, err error) {
	packages, err := groupBy(sys, "physical_package_id", cpus)
	if err != nil {
		return nil, err
	}
	for _, cpus := range packages {
		siblings, err := groupBy(sys, "thread_siblings_list", cpus)
		if err != nil {
			return nil, err
		}
		cores = append(cores, siblings...)
	}
	return cores, nil
}

// groupBy gathers the CPUs that agree in a file of their topology.
func groupBy(sys fs.FS, file string, cpus []int) (groups []core, err error) {
	index := make(map[string]int)
	for _, cpu := range cpus {
		key, err := fs.ReadFile(sys, fmt.Sprintf("cpu%d/topology/%s", cpu, file))
		if err != nil {
			return nil, err
		}
		i, seen := index[string(key)]
		if !seen {
			i = len(groups)
			index[string(key)] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], cpu)
	}
	return groups, nil
}

// shareOf returns the CPUs of one among a host's ranks. While there are enough cores,
// each rank has a whole one. Beyond that each has one thread: the first of every core,
// then the second, and so on, round and round.
func shareOf(cores []core, rank, ranks int) []int {
	if ranks <= len(cores) {
		return cores[rank]
	}
	var threads []int
	for level := range len(slices.MaxFunc(cores, func(a, b core) int { return len(a) - len(b) })) {
		for _, c := range cores {
			if level < len(c) {
				threads = append(threads, c[level])
			}
		}
	}
	return []int{threads[rank%len(threads)]}
}
