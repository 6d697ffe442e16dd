package doctor

import (
	"fmt"
	"slices"
)

// limits holds what a driver's source asks of native XDP. The releases stand in for
// the features on a kernel that does not report them.
type limits struct {
	zeroCopy, multiBuffer release
	// maxMTU holds without multi-buffer XDP, on pages of 4 KiB.
	maxMTU     int
	halfQueues bool // the other half is for XDP's own sends
	noLRO      bool
	noVFs      bool
	note       string
}

const resetsLink = "resets the link when the first xnic process starts and when the last ends, which stalls all traffic on it for a moment"

const virtioNote = "has zero-copy mode only if the hypervisor gives the device iommu_platform=on; as a module it may corrupt " +
	"frames in that mode, so if xnic stat shows detours, set XNIC_COPY=1"

var drivers = map[string]limits{
	// Before 6.1 its zero-copy queues lay outside RSS, where no flow reaches them unaided.
	"mlx5_core": {zeroCopy: release{6, 1}, multiBuffer: release{6, 4}, maxMTU: 3498, noLRO: true},
	"i40e":      {zeroCopy: release{4, 20}, multiBuffer: release{6, 4}, maxMTU: 3046},
	"ice": {zeroCopy: release{5, 5}, multiBuffer: release{6, 3}, maxMTU: 3046,
		note: "has had crashes in zero-copy mode; if you meet one, XNIC_COPY=1 avoids that mode"},
	"ixgbe": {zeroCopy: release{4, 20}, maxMTU: 3050, noLRO: true, noVFs: true,
		note: "has no native XDP beside DCB, and " + resetsLink},
	"igc": {zeroCopy: release{5, 14}, maxMTU: 1500, note: resetsLink},
	"ena": {maxMTU: 3498, halfQueues: true, note: "has zero-copy mode only in Amazon's own release, from 2.13, and " +
		"multi-buffer XDP from 2.14"},
	"gve":        {zeroCopy: release{6, 4}, maxMTU: 2032, halfQueues: true, noLRO: true},
	"virtio_net": {zeroCopy: release{6, 13}, multiBuffer: release{6, 3}, maxMTU: 3506, note: virtioNote},
}

// offers reports whether the driver has a feature: as it reports, or else by the table.
func (n NIC) offers(h Host, feature Feature) bool {
	if n.Features != nil {
		return slices.Contains(n.Features, feature)
	}
	switch known := drivers[n.Driver]; feature {
	case ZeroCopy:
		return h.reaches(known.zeroCopy)
	case MultiBuffer:
		return h.reaches(known.multiBuffer)
	}
	return n.Driver != "gve" // which got XDP later than the kernel learnt to report it
}

// mostQueues returns how many queues the NIC can have beside a native program.
func (n NIC) mostQueues() int {
	if drivers[n.Driver].halfQueues {
		return n.Channels.maxQueues() / 2
	}
	return n.Channels.maxQueues()
}

func (n NIC) setQueues(count int) string {
	if n.Channels.MaxCombined > 0 {
		return fmt.Sprintf("sudo ethtool -L %s combined %d", n.Name, count)
	}
	return fmt.Sprintf("sudo ethtool -L %s rx %d tx %d", n.Name, count, count)
}

func noteDriver(_ Host, i Interface) []Finding {
	if note := drivers[i.NIC.Driver].note; note != "" {
		return []Finding{Findingf(Note, "%s %s", i.NIC.Driver, note)}
	}
	return nil
}

func runsNatively(h Host, i Interface) bool {
	if p := i.NIC.Program; p != nil {
		return p.Mode == "native" // a newcomer joins it as it is
	}
	return i.TriesNative && len(checkNative(h, i)) == 0
}

// checkNative finds what keeps the program out of the driver. It then runs in generic
// mode, which rules out zero-copy.
func checkNative(h Host, i Interface) (findings []Finding) {
	nic := i.NIC
	known := drivers[i.NIC.Driver]
	if !i.TriesNative || nic.Program != nil && nic.Program.Mode == "native" {
		return nil
	}
	if known.maxMTU > 0 && nic.MTU > known.maxMTU && !nic.offers(h, MultiBuffer) {
		f := Findingf(Advice, "%s has native XDP only up to MTU %d, and %s has %d; change it on all hosts of the subnet",
			nic.Driver, known.maxMTU, nic.Name, nic.MTU)
		findings = append(findings, f.Mend("sudo ip link set %s mtu %d", nic.Name, known.maxMTU))
	}
	if known.noLRO && nic.LRO {
		f := Findingf(Advice, "%s has no native XDP beside LRO", nic.Driver)
		findings = append(findings, f.Mend("sudo ethtool -K %s lro off", nic.Name))
	}
	if known.noVFs && nic.VFs > 0 {
		f := Findingf(Advice, "%s has no native XDP beside SR-IOV; this removes the %d virtual functions", nic.Driver, nic.VFs)
		findings = append(findings, f.Mend("echo 0 | sudo tee /sys/class/net/%s/device/sriov_numvfs", nic.Name))
	}
	if known.halfQueues {
		findings = append(findings, checkSpareQueues(nic)...)
	}
	// A driver may withdraw its features while a setting stands in their way.
	if len(findings) == 0 && !nic.offers(h, Redirect) {
		return []Finding{Findingf(Advice, "%s offers no native XDP on %s, so the program runs in the slower generic mode",
			nic.Driver, nic.Name)}
	}
	return findings
}

func checkSpareQueues(nic NIC) []Finding {
	c := nic.Channels
	most := nic.mostQueues()
	switch {
	case most == 0:
		return []Finding{Findingf(Advice, "%s needs a spare queue for native XDP, and %s has only one: give the machine more",
			nic.Driver, nic.Name)}
	case c.queues() > most || c.Receive != c.Send:
		f := Findingf(Advice, "%s has native XDP only with at most %d of its %d queues, and as many for sending as for "+
			"receiving", nic.Driver, most, c.maxQueues())
		return []Finding{f.Mend("%s", nic.setQueues(min(most, c.queues())))}
	}
	return nil
}

func checkZeroCopy(h Host, i Interface) []Finding {
	nic := i.NIC
	since := drivers[i.NIC.Driver].zeroCopy
	switch {
	case nic.offers(h, ZeroCopy):
		return nil
	case nic.Features != nil && since == release{}:
		return []Finding{Findingf(Note, "%s has no zero-copy mode, so frames are copied", nic.Driver)}
	case since != release{} && !h.reaches(since):
		return []Finding{Findingf(Advice, "%s has zero-copy mode from Linux %v, so frames are copied until the kernel is "+
			"upgraded", nic.Driver, since)}
	}
	return []Finding{Findingf(Note, "%s is not known to have zero-copy mode on %s, so frames are copied", nic.Driver, nic.Name)}
}
