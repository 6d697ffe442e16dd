package doctor

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/nicdriver"
	"github.com/xnic-net/xnic/xdp"
)

const (
	// In copy mode an endpoint locks queueMemory for each of its queues, or half of it
	// up to smallMTU.
	queueMemory = 16 << 20
	smallMTU    = 1774
)

var oldestKernel = nicdriver.Release{6, 1}

func (h Host) release() nicdriver.Release { return nicdriver.ParseRelease(h.Kernel) }

func (h Host) reaches(r nicdriver.Release) bool { return h.release().Reaches(r) }

func checkKernel(h Host) []Finding {
	if h.reaches(oldestKernel) {
		return nil
	}
	return []Finding{Findingf(Advice, "Linux %s is older than %v, the oldest that xnic is tested on", h.Kernel, oldestKernel)}
}

func checkPrivileges(h Host) []Finding {
	var missing []string
	for _, c := range capabilities {
		if c.name != lockCapability && !slices.Contains(h.Capabilities, c.name) {
			missing = append(missing, c.name)
		}
	}
	switch {
	case len(missing) > 0:
		return []Finding{h.mendBySetcap(Findingf(Degraded, "AF_XDP needs %s; give the same to each program that uses xnic",
			strings.Join(missing, ", ")))}
	case h.XDPRefusal != "":
		return []Finding{Findingf(Degraded, "the kernel refuses AF_XDP (%s): it takes Linux 5.18 with CONFIG_XDP_SOCKETS, no "+
			"user namespace, and no seccomp filter against bpf or AF_XDP", h.XDPRefusal)}
	}
	return nil
}

func checkMemory(h Host, i Interface) []Finding {
	least := int64(queueMemory)
	if i.NIC.MTU <= smallMTU {
		least /= 2
	}
	limit := size(h.LockedMemory)
	most := i.NIC.zeroCopyMemory()
	switch {
	case h.canLock(math.MaxInt64):
		return nil
	case !h.canLock(least):
		return []Finding{h.mendBySetcap(Findingf(Degraded, "locked memory is limited to %s, and a queue takes %s", limit, size(least)))}
	case !h.canLock(most) && i.NIC.goesZeroCopy(h):
		return []Finding{h.mendBySetcap(Findingf(Advice, "locked memory is limited to %s, and a queue of %s takes %s in zero-copy "+
			"mode, so frames are copied", limit, i.NIC.Name, size(most)))}
	default:
		return []Finding{h.mendBySetcap(Findingf(Advice, "all of this user's processes share %s of locked memory, and each queue "+
			"takes %s, or %s in zero-copy mode", limit, size(least), size(most)))}
	}
}

// zeroCopyMemory returns what a queue locks in zero-copy mode, which grows with the card's ring.
func (n NIC) zeroCopyMemory() int64 { return int64(xdp.Config{CardRing: n.Ring.Size}.Memory()) }

func (h Host) canLock(bytes int64) bool {
	return h.LockedMemory == Unlimited || h.LockedMemory >= bytes || slices.Contains(h.Capabilities, lockCapability)
}

func (h Host) mendBySetcap(f Finding) Finding {
	var names []string
	for _, c := range capabilities {
		names = append(names, c.name)
	}
	return f.Mend("sudo setcap %s=ep %s", strings.Join(names, ","), shellWord(h.Executable))
}

func size(bytes int64) string {
	switch {
	case bytes == Unlimited:
		return "unlimited"
	case bytes < 1<<20:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d MiB", bytes>>20)
}

// shellWord quotes a path if a shell would not take it as it is.
func shellWord(s string) string {
	if !strings.ContainsAny(s, " \t\n'\"\\$`*?[]{}()<>|&;#~!") {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
