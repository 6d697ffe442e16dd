package nicdriver

import (
	"cmp"
	"fmt"
)

// A Mode is a place where an XDP program runs.
type Mode string

// The modes. The zero Mode is none.
const (
	Native  Mode = "native"
	Generic Mode = "generic"
	// Either is only asked for, never decided: the user has named AF_XDP, but no mode.
	Either Mode = "either"
)

// unknownZeroCopyMTU is the limit for a driver that the table lacks: the 3 KiB buffer of Intel's.
const unknownZeroCopyMTU = 3046

const onlyByName = "so it takes XNIC_DEVICE=xdp or XNIC_ATTACH=generic"

// fragmentsSince is the first kernel whose AF_XDP sockets take a frame of several buffers.
var fragmentsSince = Release{6, 6}

// Facts describes the interface that a program would be attached to.
type Facts struct {
	Name, Driver string
	Kind         string // "device" for hardware, else "veth", "bond", "bridge"...
	Kernel       Release
	MTU          int
	Queues       int
	Stacked      bool // it lies above other interfaces, and has no driver to run a program
	OverHardware bool // it is stacked, and hardware may lie below it
	InBond       bool
	HardwareGRO  bool
	Attached     Mode // of the program that it has already
}

// A Decision says how AF_XDP may use an interface without harm to its other traffic.
type Decision struct {
	// Modes are to be tried in order. If there are none, Declined says why, and Remedy
	// is a command that would change that, if there is one.
	Modes            []Mode
	Declined, Remedy string
	// WhyGeneric is set if the first mode is Generic.
	WhyGeneric string
	// WhyNoFallback is set if Generic is withheld, should the driver refuse Native.
	WhyNoFallback string
	// WhyCopy is set if zero-copy mode must not be tried.
	WhyCopy string
	// Resets says that the carrier may drop when the program is attached or detached.
	Resets bool
	// BindDropsCarrier says that it may drop, if only briefly, for each zero-copy socket too.
	BindDropsCarrier bool
	// Fragments says that a socket in copy mode takes a frame of several buffers.
	Fragments bool
	// MultiBuffer says that in zero-copy mode the MTU needs several buffers a frame, and that
	// the driver can pass such a frame to the kernel.
	MultiBuffer bool
	// PollDriver says that the card delays its interrupts, so that a socket should run the driver itself.
	PollDriver bool
}

// Decide asks nobody and changes nothing. asked is the mode that the user has named, if any.
// Naming one, or Either, accepts that other traffic gets slower, but not that it is corrupted,
// nor that a bond fails over without end.
func Decide(f Facts, asked Mode) Decision {
	limits, known := table[f.Driver]
	hardware := f.Kind == "device"
	d := Decision{
		Resets:     hardware && (!known || limits.ResetsLink(f.Kernel)),
		Fragments:  f.Kernel.Reaches(fragmentsSince),
		PollDriver: limits.Moderates,
	}
	if hardware {
		d.WhyCopy = whyCopy(f, asked)
		d.BindDropsCarrier = !known || limits.BindResets || limits.BindPauses
		d.MultiBuffer = f.MTU > limits.ZeroCopyMTU && f.Kernel.Reaches(limits.JumboZeroCopy)
	}
	attaches := f.Attached != Native
	failsOver := attaches && f.InBond && d.Resets
	switch {
	case asked == Generic:
		d.Modes = []Mode{Generic}
		d.WhyGeneric = "it was asked for"
	case f.Stacked:
		d.decideStacked(f, asked)
	case failsOver && asked == Either:
		d.Modes = []Mode{Generic}
		d.WhyGeneric = fmt.Sprintf("native mode may reset the link of %s and make its bond fail over, unless `xnic keep` runs", f.Name)
	case failsOver:
		d.Declined = fmt.Sprintf("attaching to %s may reset its link, and its bond would then fail over", f.Name)
		d.Remedy = "xnic keep BOND"
	case asked == Native:
		d.Modes = []Mode{Native}
	case asked == Either && (hardware || f.Queues > 1):
		d.Modes = []Mode{Native, Generic}
	case attaches && f.HardwareGRO && limits.EndsHardwareGRO:
		d.Declined = fmt.Sprintf("%s turns hardware GRO off beside XDP, which would slow all TCP on %s", f.Driver, f.Name)
		d.Remedy = "xnic keep " + f.Name
	case hardware:
		d.Modes = []Mode{Native}
		d.WhyNoFallback = fmt.Sprintf("generic mode would turn GRO off for all traffic on %s, %s", f.Name, onlyByName)
	case f.Kind == "veth" && f.Attached != Native:
		d.Modes = []Mode{Generic, Native}
		d.WhyGeneric = "native mode would turn off segmentation offload for all traffic to a veth"
	default:
		d.Modes = []Mode{Native, Generic}
	}
	return d
}

func (d *Decision) decideStacked(f Facts, asked Mode) {
	why := fmt.Sprintf("%s is a %s with no single NIC below it to attach to", f.Name, f.Kind)
	switch {
	case asked == Native:
		d.Declined = why + ", so it needs the generic attach mode"
	case f.OverHardware && asked != Either:
		d.Declined = why + ", and generic mode would copy all traffic that it receives, " + onlyByName
	default:
		d.Modes = []Mode{Generic}
		d.WhyGeneric = why
	}
}

func whyCopy(f Facts, asked Mode) string {
	limits, known := table[f.Driver]
	most := cmp.Or(limits.ZeroCopyMTU, unknownZeroCopyMTU)
	switch {
	case f.MTU > most && !f.Kernel.Reaches(limits.JumboZeroCopy):
		// Other programs' frames come through the socket's buffers too. Drivers refuse the socket
		// or drop those that need several, and ice and i40e have corrupted memory with them.
		return fmt.Sprintf("zero-copy mode is safe on %s only up to MTU %d%s, and %s has %d",
			f.Driver, most, limits.UntilJumbo(), f.Name, f.MTU)
	case f.InBond && (limits.BindPauses || !known):
		return fmt.Sprintf("%s may drop the carrier for each zero-copy socket, and the bond of %s would then fail over", f.Driver, f.Name)
	case limits.BindResets && (asked != Native || f.InBond):
		return fmt.Sprintf("%s resets the link for each zero-copy socket, so only XNIC_ATTACH=native, outside a bond, chooses that mode", f.Driver)
	}
	return ""
}
