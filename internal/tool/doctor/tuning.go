package doctor

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/internal/affinity"
)

const (
	// slowModeration is the delay in µs from which it outweighs the rest of a trip through a card.
	slowModeration = 10
	// leastRing holds the frames of 1.2 ms at 10 Gbit/s, which covers a late interrupt.
	leastRing = 1024
	// leastReceiveBuffer is the default of net.core.rmem_max in recent kernels.
	leastReceiveBuffer = 4 << 20
	// fullReceiveBuffer is what a UDP endpoint asks for.
	fullReceiveBuffer = 16 << 20
)

// Moderation is how long the NIC holds back a receive interrupt, as ethtool -c tells.
type Moderation struct {
	Microseconds int  `json:"rx_usecs"`
	Adaptive     bool `json:"adaptive_rx"`
}

// Ring counts receive descriptors as ethtool -g does. Both are zero if the driver does not tell.
type Ring struct {
	Size int `json:"rx"`
	Max  int `json:"max_rx"`
}

// An Interrupt is one of a NIC's, with the CPU that serves it.
type Interrupt struct {
	Number int `json:"irq"`
	CPU    int `json:"cpu"`
}

// locate finds the NIC's model, NUMA node and interrupts under the root directory.
func (n *NIC) locate(root fs.FS) {
	device := "sys/bus/pci/devices/" + n.Bus
	vendor, _ := fs.ReadFile(root, device+"/vendor") // A virtual NIC has neither.
	model, _ := fs.ReadFile(root, device+"/device")
	n.Model = strings.Join(strings.Fields(strings.ReplaceAll(string(vendor)+string(model), "0x", "")), ":")
	n.NUMANode = affinity.DeviceNode(root, n.Bus)
	n.LocalCPUs = affinity.NodeCPUs(root, n.NUMANode)
	vectors, _ := fs.ReadDir(root, device+"/msi_irqs") // A virtual NIC has none.
	for _, vector := range vectors {
		var irq Interrupt
		// The list is missing or empty while no handler has the vector. Its first CPU is the one in use.
		cpus, _ := fs.ReadFile(root, "proc/irq/"+vector.Name()+"/effective_affinity_list")
		if _, err := fmt.Sscanf(vector.Name()+" "+string(cpus), "%d %d", &irq.Number, &irq.CPU); err == nil {
			n.Interrupts = append(n.Interrupts, irq)
		}
	}
	slices.SortFunc(n.Interrupts, func(a, b Interrupt) int { return a.Number - b.Number })
}

func (n NIC) interruptCPUs() (cpus []int) {
	for _, irq := range n.Interrupts {
		cpus = append(cpus, irq.CPU)
	}
	slices.Sort(cpus)
	return slices.Compact(cpus)
}

func (n NIC) adapts() bool {
	m := n.Moderation
	return m.Adaptive || m.Microseconds > 0 && m.Microseconds <= n.limits().AdaptiveUsecs
}

func (n NIC) describeModeration() string {
	switch {
	case n.adapts():
		return "adaptive"
	case n.Moderation.Microseconds == 0:
		return "none"
	}
	return fmt.Sprintf("%d µs", n.Moderation.Microseconds)
}

func checkModeration(_ Host, i Interface) []Finding {
	nic := i.NIC
	if !nic.adapts() && nic.Moderation.Microseconds < slowModeration {
		return nil
	}
	f := Findingf(Advice, "%s moderates interrupts (%s), which delays each message whose queue is not being busy-polled; "+
		"without moderation, all traffic on it costs more CPU", nic.Name, nic.describeModeration())
	if nic.Moderation.Adaptive { // A driver that lacks the setting refuses the whole command.
		return []Finding{f.Mend("sudo ethtool -C %s adaptive-rx off rx-usecs 0", nic.Name)}
	}
	return []Finding{f.Mend("sudo ethtool -C %s rx-usecs 0", nic.Name)}
}

func checkRing(_ Host, i Interface) []Finding {
	ring := i.NIC.Ring
	wanted := min(ring.Max, leastRing)
	if ring.Size >= wanted {
		return nil
	}
	f := Findingf(Advice, "the receive rings of %s hold %d frames, which a burst overflows; changing that may reset the link",
		i.NIC.Name, ring.Size)
	return []Finding{f.Mend("sudo ethtool -G %s rx %d", i.NIC.Name, wanted)}
}

func checkInterrupts(h Host, i Interface) []Finding {
	nic := i.NIC
	queues := nic.Channels.queues()
	var remote []int
	for _, irq := range nic.Interrupts {
		if len(nic.LocalCPUs) > 0 && !slices.Contains(nic.LocalCPUs, irq.CPU) {
			remote = append(remote, irq.Number)
		}
	}
	switch cpus := nic.interruptCPUs(); {
	case len(remote) > 0:
		f := Findingf(Advice, "%d of the %d interrupts of %s are served outside its NUMA node %d; irqbalance may move them back",
			len(remote), len(nic.Interrupts), nic.Name, nic.NUMANode)
		return []Finding{f.Mend("%s", moveInterrupts(remote, nic.LocalCPUs))}
	case len(cpus) == 1 && len(nic.Interrupts) > 1 && queues > 1 && h.CPUs > 1:
		f := Findingf(Advice, "CPU %d serves the interrupts of all %d queues of %s", cpus[0], queues, nic.Name)
		return []Finding{f.Mend("sudo irqbalance --oneshot")}
	}
	return nil
}

// moveInterrupts allows each interrupt all the CPUs, and the kernel picks the one that has the fewest.
func moveInterrupts(irqs, cpus []int) string {
	return fmt.Sprintf("for irq in %s; do echo %s | sudo tee /proc/irq/$irq/smp_affinity_list; done", list(irqs), cpuList(cpus))
}

// cpuList writes ascending numbers as the kernel does, with runs as ranges.
func cpuList(cpus []int) string {
	var runs []string
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		run := strconv.Itoa(cpus[0])
		if n > 1 {
			run += "-" + strconv.Itoa(cpus[n-1])
		}
		runs = append(runs, run)
		cpus = cpus[n:]
	}
	return strings.Join(runs, ",")
}

func checkNUMA(h Host, i Interface) []Finding {
	node := i.NIC.NUMANode
	if h.NUMANodes == 1 || node < 0 {
		return nil
	}
	f := Findingf(Note, "%s is on NUMA node %d, and programs are fastest there; xnic run --bind core starts with its cores",
		i.NIC.Name, node)
	return []Finding{f.Mend("numactl --cpunodebind=%d --preferred=%d PROGRAM", node, node)}
}

// checkReceiveBuffer spares a process with CAP_NET_ADMIN, to which the limit does not apply.
func checkReceiveBuffer(h Host) []Finding {
	if h.ReceiveBuffer == 0 || h.ReceiveBuffer >= leastReceiveBuffer || slices.Contains(h.Capabilities, adminCapability) {
		return nil
	}
	f := Findingf(Advice, "net.core.rmem_max limits a UDP endpoint's buffer to %s, which all its senders share", size(h.ReceiveBuffer))
	return []Finding{f.Mend("sudo sysctl -w net.core.rmem_max=%[1]d net.core.wmem_max=%[1]d", fullReceiveBuffer)}
}
