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

const virtioNote = "has zero-copy mode only if the hypervisor gives the device iommu_platform=on; as a module it may spoil frames in that mode, so if xnic stat shows detours, set XNIC_COPY=1"

var drivers = map[string]limits{
	// Before 6.1 its zero-copy queues lay outside RSS, where no flow reaches them unaided.
	"mlx5_core":  {zeroCopy: release{6, 1}, multiBuffer: release{6, 4}, maxMTU: 3498, noLRO: true},
	"i40e":       {zeroCopy: release{4, 20}, multiBuffer: release{6, 4}, maxMTU: 3046},
	"ice":        {zeroCopy: release{5, 5}, multiBuffer: release{6, 3}, maxMTU: 3046, note: "has had crashes in zero-copy mode; if you meet one, XNIC_COPY=1 avoids that mode"},
	"ixgbe":      {zeroCopy: release{4, 20}, maxMTU: 3050, noLRO: true, noVFs: true, note: "has no native XDP beside DCB, and " + resetsLink},
	"igc":        {zeroCopy: release{5, 14}, maxMTU: 1500, note: resetsLink},
	"ena":        {maxMTU: 3498, halfQueues: true, note: "has zero-copy mode only in Amazon's own release, from 2.13, and multi-buffer XDP from 2.14"},
	"gve":        {zeroCopy: release{6, 4}, maxMTU: 2032, halfQueues: true, noLRO: true},
	"virtio_net": {zeroCopy: release{6, 13}, multiBuffer: release{6, 3}, maxMTU: 3506, note: virtioNote},
}

// offers reports whether the driver has a feature: by its own word, or else by the table.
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
