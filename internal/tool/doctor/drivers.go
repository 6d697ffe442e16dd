package doctor

import (
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/internal/nicdriver"
)

func (n NIC) limits() nicdriver.Limits { return nicdriver.Lookup(n.Driver) }

// offers reports whether the driver has a feature: as it reports, or else by the table.
func (n NIC) offers(h Host, feature Feature) bool {
	if n.Features != nil {
		return slices.Contains(n.Features, feature)
	}
	known := n.limits()
	switch feature {
	case ZeroCopy:
		return h.reaches(known.ZeroCopy)
	case MultiBuffer:
		return h.reaches(known.MultiBuffer)
	}
	return known.Native == nicdriver.Release{} || h.reaches(known.Native)
}

// goesZeroCopy reports whether the driver has zero-copy mode at the NIC's MTU.
func (n NIC) goesZeroCopy(h Host) bool {
	return n.offers(h, ZeroCopy) && n.limits().FitsZeroCopy(h.release(), n.MTU, n.MaxMTU)
}

// mostQueues returns how many queues the NIC can have beside a native program.
func (n NIC) mostQueues() int {
	if n.limits().HalfQueues {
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
	if note := i.NIC.limits().Note; note != "" {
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

// checkNative finds what keeps the program out of the driver. checkAuto says what follows.
func checkNative(h Host, i Interface) (findings []Finding) {
	nic := i.NIC
	known := nic.limits()
	if !i.TriesNative || nic.Program != nil && nic.Program.Mode == "native" {
		return nil
	}
	if known.MaxMTU > 0 && nic.MTU > known.MaxMTU && !nic.offers(h, MultiBuffer) {
		f := Findingf(Advice, "%s has native XDP only up to MTU %d, and %s has %d; change it on all hosts of the subnet",
			nic.Driver, known.MaxMTU, nic.Name, nic.MTU)
		findings = append(findings, f.Mend("sudo ip link set %s mtu %d", nic.Name, known.MaxMTU))
	}
	if known.NoLRO && nic.LRO {
		f := Findingf(Advice, "%s has no native XDP beside LRO", nic.Driver)
		findings = append(findings, f.Mend("sudo ethtool -K %s lro off", nic.Name))
	}
	if known.NoVFs && nic.VFs > 0 {
		f := Findingf(Advice, "%s has no native XDP beside SR-IOV; this removes the %d virtual functions", nic.Driver, nic.VFs)
		findings = append(findings, f.Mend("echo 0 | sudo tee /sys/class/net/%s/device/sriov_numvfs", nic.Name))
	}
	if known.NoHardwareGRO && nic.HardwareGRO {
		f := Findingf(Advice, "%s has no native XDP beside hardware GRO", nic.Driver)
		findings = append(findings, f.Mend("sudo ethtool -K %s rx-gro-hw off", nic.Name))
	}
	if known.CombinedQueues && nic.Channels.Receive > 0 {
		f := Findingf(Advice, "%s has native XDP only with combined channels", nic.Driver)
		findings = append(findings, f.Mend("sudo ethtool -L %s rx 0 tx 0 combined %d", nic.Name, nic.Channels.queues()))
	}
	hasQueues := known.ReportsQueues && slices.Contains(nic.Features, Redirect)
	if known.HalfQueues && !hasQueues {
		findings = append(findings, checkSpareQueues(nic)...)
	}
	// A driver may withdraw its features while a setting stands in their way.
	if len(findings) == 0 && !nic.offers(h, Redirect) {
		return []Finding{Findingf(Advice, "%s offers no native XDP on %s", nic.Driver, nic.Name)}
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
	since := nic.limits().ZeroCopy
	switch {
	case nic.goesZeroCopy(h):
		return nil
	case nic.offers(h, ZeroCopy) && nic.limits().ZeroCopyByMaxMTU:
		return []Finding{Findingf(Note, "%s has no zero-copy mode on a device that allows MTU %d, whatever MTU is set, so "+
			"frames are copied", nic.Driver, nic.MaxMTU)}
	case nic.offers(h, ZeroCopy):
		return []Finding{Findingf(Note, "%s has zero-copy mode only up to MTU %d%s, and %s has %d, so frames are copied",
			nic.Driver, nic.limits().ZeroCopyMTU, nic.limits().UntilJumbo(), nic.Name, nic.MTU)}
	case nic.Features != nil && since == nicdriver.Release{}:
		return []Finding{Findingf(Note, "%s has no zero-copy mode, so frames are copied", nic.Driver)}
	case since != nicdriver.Release{} && !h.reaches(since):
		return []Finding{Findingf(Advice, "%s has zero-copy mode from Linux %v, so frames are copied until the kernel is "+
			"upgraded", nic.Driver, since)}
	}
	return []Finding{Findingf(Note, "%s is not known to have zero-copy mode on %s, so frames are copied", nic.Driver, nic.Name)}
}
