// Package nicdriver holds what the source of each NIC driver asks of XDP and AF_XDP.
// It is the one table behind the choice of a mode and the doctor's advice, and
// docs/deployment.md repeats it for people.
package nicdriver

// Limits describes one driver. The zero value is a driver of which nothing is known.
// All MTUs hold for pages of 4 KiB.
type Limits struct {
	// Native, ZeroCopy and MultiBuffer stand in for the XDP features on a kernel that does
	// not report them. Native is set only where XDP came later than that report.
	Native, ZeroCopy, MultiBuffer Release
	// MaxMTU is the limit of native XDP without multi-buffer support.
	MaxMTU int
	// ZeroCopyMTU is the largest MTU at which every frame fits one zero-copy buffer. Multi-buffer
	// XDP does not lift it: above it a driver refuses the socket, or chains buffers.
	ZeroCopyMTU int
	// JumboZeroCopy is the first kernel in which the driver chains zero-copy buffers safely,
	// which lifts ZeroCopyMTU.
	JumboZeroCopy Release
	// ZeroCopyByMaxMTU says that the driver applies ZeroCopyMTU to the largest MTU that the
	// device allows, and not to the one that is set.
	ZeroCopyByMaxMTU bool
	// HalfQueues says that XDP takes half of the queues for its own sends.
	HalfQueues bool
	// ReportsQueues says that the driver withdraws its XDP features while it lacks those queues.
	// A release of it that offers the features therefore has all the queues that it needs.
	ReportsQueues bool
	// CombinedQueues says that XDP needs combined channels, not separate ones for each direction.
	CombinedQueues bool
	// NoLRO, NoHardwareGRO and NoVFs name the settings beside which the driver refuses XDP.
	NoLRO, NoHardwareGRO, NoVFs bool
	// Resets says that the carrier drops when a program is attached or detached, on kernels
	// before ResetsUntil, if that is set.
	Resets      bool
	ResetsUntil Release
	// AdaptiveUsecs is the largest rx-usecs that selects adaptive interrupt moderation, and is not a time.
	AdaptiveUsecs int
	// BindResets says that each zero-copy socket drops the carrier too.
	BindResets bool
	// BindPauses says that each zero-copy socket drops the carrier only while the driver restarts
	// one queue. The link stays up, but a bond that looks at that moment fails over.
	BindPauses bool
	// EndsHardwareGRO says that the driver turns hardware GRO off while it has a program.
	EndsHardwareGRO bool
	// Moderates says that the card delays its interrupts by default, and that the driver has zero-copy mode.
	Moderates bool
	// Note completes a sentence that starts with the driver's name.
	Note string
}

// chainsRepaired has the fixes for frames of several zero-copy buffers: to their list, to their
// release, and to the copy that XDP_PASS makes. Older series with backports are not recognised.
var chainsRepaired = Release{7, 3, 11}

var table = map[string]Limits{
	"bnxt_en": {
		MultiBuffer: Release{5, 19}, MaxMTU: 3500, CombinedQueues: true, Resets: true, EndsHardwareGRO: true,
		Note: "has no native XDP while tcp-data-split is forced on",
	},
	"ena": {
		MaxMTU: 3498, ZeroCopyMTU: 3498, HalfQueues: true, ReportsQueues: true, Resets: true, BindResets: true, Moderates: true,
		Note: "has zero-copy mode only in Amazon's own release, from 2.13, and multi-buffer XDP from 2.14",
	},
	"gve": {
		Native: Release{6, 4}, ZeroCopy: Release{6, 4}, MaxMTU: 2032, ZeroCopyMTU: 3826, ZeroCopyByMaxMTU: true,
		HalfQueues: true, NoLRO: true, NoHardwareGRO: true, Resets: true, BindResets: true, Moderates: true,
	},
	"i40e": {
		ZeroCopy: Release{4, 20}, MultiBuffer: Release{6, 4}, MaxMTU: 3046, ZeroCopyMTU: 3046, JumboZeroCopy: chainsRepaired,
		Resets: true, Moderates: true,
	},
	"ice": {
		ZeroCopy: Release{5, 5}, MultiBuffer: Release{6, 3}, MaxMTU: 3046, ZeroCopyMTU: 3046, JumboZeroCopy: chainsRepaired,
		Resets: true, BindPauses: true, Moderates: true,
		Note: "drops the carrier briefly when a zero-copy socket opens or closes, even with a kept program, and has had " +
			"crashes in that mode; XNIC_COPY=1 avoids both",
	},
	"idpf": {
		ZeroCopyMTU: 3046, JumboZeroCopy: chainsRepaired, Resets: true, Moderates: true,
		Note: "has no native XDP while all of its send queues are in use",
	},
	"igb": {AdaptiveUsecs: 3, ZeroCopy: Release{6, 14}, MaxMTU: 3046, ZeroCopyMTU: 3046, Resets: true, Moderates: true},
	"igc": {
		AdaptiveUsecs: 3, ZeroCopy: Release{5, 14}, MaxMTU: 1500, ZeroCopyMTU: 1500,
		Resets: true, ResetsUntil: Release{6, 15}, Moderates: true,
	},
	"ixgbe": {
		AdaptiveUsecs: 1, ZeroCopy: Release{4, 20}, MaxMTU: 3050, ZeroCopyMTU: 3050, NoLRO: true, NoVFs: true,
		Resets: true, Moderates: true,
		Note: "has no native XDP beside DCB",
	},
	// Before 6.1 its zero-copy queues lay outside RSS, where no flow reaches them unaided.
	"mlx5_core": {
		ZeroCopy: Release{6, 1}, MultiBuffer: Release{6, 4}, MaxMTU: 3498, ZeroCopyMTU: 3498,
		NoLRO: true, NoHardwareGRO: true, Resets: true, Moderates: true,
	},
	"virtio_net": {
		ZeroCopy: Release{6, 13}, MultiBuffer: Release{6, 3}, MaxMTU: 3506, ZeroCopyMTU: 3506, EndsHardwareGRO: true,
		Note: "has zero-copy mode only if the hypervisor gives the device iommu_platform=on; as a module it may corrupt " +
			"frames in that mode, so if xnic stat shows detours, set XNIC_COPY=1",
	},
}

// Lookup returns the limits of the driver that ethtool -i names.
func Lookup(driver string) Limits { return table[driver] }

// ResetsLink reports whether attaching or detaching a program drops the carrier.
func (l Limits) ResetsLink(kernel Release) bool { return l.Resets && !kernel.Reaches(l.ResetsUntil) }

// FitsZeroCopy reports whether zero-copy mode holds the frames of a device that has this MTU
// and allows up to maxMTU.
func (l Limits) FitsZeroCopy(kernel Release, mtu, maxMTU int) bool {
	if l.ZeroCopyByMaxMTU {
		mtu = max(mtu, maxMTU)
	}
	return l.ZeroCopyMTU == 0 || mtu <= l.ZeroCopyMTU || kernel.Reaches(l.JumboZeroCopy)
}

// UntilJumbo follows a mention of ZeroCopyMTU, and names the kernel that lifts it, if one does.
func (l Limits) UntilJumbo() string {
	if l.JumboZeroCopy == (Release{}) {
		return ""
	}
	return " before Linux " + l.JumboZeroCopy.String()
}
