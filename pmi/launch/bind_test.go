package launch

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestWholeCoresComeFirst(t *testing.T) {
	// Two packages of two cores, numbered alternately. CPUs n and n+4 share a core.
	sys := fstest.MapFS{}
	for cpu := range 8 {
		dir := fmt.Sprintf("cpu%d/topology/", cpu)
		sys[dir+"physical_package_id"] = &fstest.MapFile{Data: fmt.Append(nil, cpu%2)}
		sys[dir+"thread_siblings_list"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%d,%d", cpu%4, cpu%4+4)}
	}
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for _, c := range []struct {
		allowed []int
		ranks   int
		want    string
	}{
		{all, 1, "[[0 4]]"},
		{all, 4, "[[0 4] [2 6] [1 5] [3 7]]"},
		{all, 6, "[[0] [2] [1] [3] [4] [6]]"},
		{[]int{1, 3, 5}, 2, "[[1 5] [3]]"},
		{[]int{1, 3, 5}, 5, "[[1] [3] [5] [1] [3]]"},
	} {
		cores, err := readCores(sys, c.allowed)
		if err != nil {
			t.Fatal(err)
		}
		var shares [][]int
		for rank := range c.ranks {
			shares = append(shares, shareOf(cores, rank, c.ranks))
		}
		if got := fmt.Sprint(shares); got != c.want {
			t.Errorf("%d ranks on %v: got %s, want %s", c.ranks, c.allowed, got, c.want)
		}
	}
}

func TestCoresNearTheNICComeFirst(t *testing.T) {
	// Two packages of four cores, each of which has two NUMA nodes. The NIC "nicN" is on node N.
	root := fstest.MapFS{"sys/bus/pci/devices/virtual/numa_node": {Data: []byte("-1\n")}}
	sys := fstest.MapFS{}
	for cpu := range 8 {
		root[fmt.Sprintf("sys/devices/system/node/node%d/cpu%d", cpu/2, cpu)] = &fstest.MapFile{}
		root[fmt.Sprintf("sys/bus/pci/devices/nic%d/numa_node", cpu/2)] = &fstest.MapFile{Data: fmt.Appendln(nil, cpu/2)}
		sys[fmt.Sprintf("cpu%d/topology/physical_package_id", cpu)] = &fstest.MapFile{Data: fmt.Append(nil, cpu/4)}
		sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", cpu)] = &fstest.MapFile{Data: fmt.Append(nil, cpu)}
	}
	all := []int{0, 1, 2, 3, 4, 5, 6, 7}
	const plain = "[[0] [1] [2] [3] [4] [5] [6] [7]]"
	for _, c := range []struct {
		allowed []int
		buses   []string
		want    string
	}{
		{all, []string{"nic3"}, "[[6] [7] [4] [5] [0] [1] [2] [3]]"},
		{all, []string{"", "nic1", "virtual", "nic1"}, "[[2] [3] [0] [1] [4] [5] [6] [7]]"},
		{all, []string{"nic1", "nic3"}, plain},
		{all, nil, plain},
		{[]int{0, 1}, []string{"nic3"}, "[[0] [1]]"},
	} {
		cores, err := readCores(sys, nearFirst(root, c.allowed, c.buses))
		if got := fmt.Sprint(cores); err != nil || got != c.want {
			t.Errorf("NICs %q on %v: got %s and %v, want %s", c.buses, c.allowed, got, err, c.want)
		}
	}
}
