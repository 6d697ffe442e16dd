package doctor

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

const bus = "0000:3b:00.0"

// twoNodes scripts a host with a NIC on the second of two nodes. Interrupts count from 98.
func twoNodes(affinities ...string) fstest.MapFS {
	root := fstest.MapFS{
		"sys/bus/pci/devices/" + bus + "/numa_node": {Data: []byte("1\n")},
		"sys/bus/pci/devices/" + bus + "/vendor":    {Data: []byte("0x8086\n")},
		"sys/bus/pci/devices/" + bus + "/device":    {Data: []byte("0x1572\n")},
		"sys/devices/system/node/node1/cpulist":     {},
	}
	for _, cpu := range []int{4, 5, 6, 7, 12} {
		root[fmt.Sprint("sys/devices/system/node/node1/cpu", cpu)] = &fstest.MapFile{}
	}
	for i, cpus := range affinities {
		root[fmt.Sprintf("sys/bus/pci/devices/%s/msi_irqs/%d", bus, 98+i)] = &fstest.MapFile{}
		root[fmt.Sprintf("proc/irq/%d/effective_affinity_list", 98+i)] = &fstest.MapFile{Data: []byte(cpus + "\n")}
	}
	return root
}

func TestTuning(t *testing.T) {
	for name, c := range map[string]struct {
		nic        NIC
		interrupts []string
		command    string
	}{
		"tuned":           {NIC{Moderation: Moderation{Microseconds: 3}, Ring: Ring{1024, 8192}}, []string{"4", "5-7", "12", ""}, ""},
		"fixed delay":     {NIC{Moderation: Moderation{Microseconds: 20}}, nil, "ethtool -C eth1 rx-usecs 0"},
		"adaptive":        {NIC{Moderation: Moderation{8, true}}, nil, "ethtool -C eth1 adaptive-rx off rx-usecs 0"},
		"igb's adaptive":  {NIC{Driver: "igb", Moderation: Moderation{Microseconds: 3}}, nil, "ethtool -C eth1 rx-usecs 0"},
		"small ring":      {NIC{Ring: Ring{256, 4096}}, nil, "ethtool -G eth1 rx 1024"},
		"at its maximum":  {NIC{Ring: Ring{256, 256}}, nil, ""},
		"one CPU for all": {NIC{}, []string{"4", "4", "4"}, "irqbalance --oneshot"},
		"other node": {NIC{}, []string{"4", "0", "1"},
			"for irq in 99 100; do echo 4-7,12 | sudo tee /proc/irq/$irq/smp_affinity_list; done"},
	} {
		h := privileged("6.14.0")
		h.CPUs = 16
		c.nic.Bus = bus
		c.nic.MTU = 1500
		c.nic.Channels = Channels{Combined: 3}
		c.nic.locate(twoNodes(c.interrupts...))
		i := on(c.nic)
		var got []string
		for _, check := range []func(Host, Interface) []Finding{checkModeration, checkRing, checkInterrupts} {
			for _, f := range check(h, i) {
				got = append(got, strings.TrimPrefix(f.Command, "sudo "))
			}
		}
		r := Judge(Facts{h, []Interface{i}})
		if strings.Join(got, "\n") != c.command || !strings.Contains(r.String(), c.command) || c.nic.NUMANode != 1 ||
			c.nic.Model != "8086:1572" {
			t.Errorf("%s: want %q, got:\n%s", name, c.command, r)
		}
	}
}

func TestASmallReceiveBufferMattersWithoutPrivileges(t *testing.T) {
	const stock = 212992
	for _, c := range []struct {
		host Host
		want int
	}{
		{Host{ReceiveBuffer: stock}, 1},
		{Host{ReceiveBuffer: 4 << 20}, 0},
		{Host{ReceiveBuffer: stock, Capabilities: []string{adminCapability}}, 0},
	} {
		if report := Judge(Facts{Host: c.host}).String(); strings.Count(report, "sysctl -w net.core.rmem_max=") != c.want {
			t.Errorf("%+v:\n%s", c.host, report)
		}
	}
}
