package affinity

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// NoNode stands for the NUMA node of a device that has none, as a virtual one.
const NoNode = -1

// DeviceNode returns the NUMA node of the PCI device at an address. root is the root
// directory, or a test's stand-in. It goes by the bus, since /sys/class/net may show
// another network namespace.
func DeviceNode(root fs.FS, address string) int {
	text, _ := fs.ReadFile(root, "sys/bus/pci/devices/"+address+"/numa_node") // A missing file fails below.
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return NoNode
	}
	return node
}

// NodeCPUs returns the CPUs of a NUMA node, in ascending order.
func NodeCPUs(root fs.FS, node int) (cpus []int) {
	entries, _ := fs.ReadDir(root, fmt.Sprintf("sys/devices/system/node/node%d", node)) // An unknown node has none.
	for _, entry := range entries {
		if cpu, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "cpu")); err == nil {
			cpus = append(cpus, cpu)
		}
	}
	slices.Sort(cpus)
	return cpus
}
