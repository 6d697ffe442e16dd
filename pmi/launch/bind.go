package launch

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/safchain/ethtool"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/route"
)

// A core lists the hardware threads of one physical core.
type core []int

// allowedCores returns the cores of this process's affinity, a package at a time, starting with those
// near the NIC. choice is the ranks' XNIC_IFACE.
func allowedCores(choice string) ([]core, error) {
	cpus, err := affinity.Allowed()
	if err != nil {
		return nil, err
	}
	return readCores(os.DirFS("/sys/devices/system/cpu"), nearFirst(os.DirFS("/"), cpus, nicBuses(choice)))
}

// nicBuses returns the bus addresses of the NICs that the ranks may use. Binding is only for speed,
// so what cannot be read is left out.
func nicBuses(choice string) (buses []string) {
	routes, err := route.Open()
	if err != nil {
		return nil
	}
	defer routes.Close()
	addrs, _ := route.Addresses(choice)
	for _, addr := range addrs {
		port, err := routes.Port(addr.Addr())
		if err == nil && addr.Addr().IsGlobalUnicast() {
			bus, _ := ethtool.BusInfo(port.Name)
			buses = append(buses, bus)
		}
	}
	return buses
}

// nearFirst moves the CPUs of the NICs' NUMA node to the front. If the NICs are on several nodes it
// changes nothing, since only the ranks will know which of them they use.
func nearFirst(root fs.FS, cpus []int, buses []string) []int {
	node := affinity.NoNode
	for _, bus := range buses {
		switch own := affinity.DeviceNode(root, bus); {
		case own == affinity.NoNode:
		case node == affinity.NoNode:
			node = own
		case node != own:
			return cpus
		}
	}
	local := affinity.NodeCPUs(root, node)
	var near, far []int
	for _, cpu := range cpus {
		if slices.Contains(local, cpu) {
			near = append(near, cpu)
		} else {
			far = append(far, cpu)
		}
	}
	return append(near, far...)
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
