package doctor

func runsNatively(h Host, i Interface) bool {
	if p := i.NIC.Program; p != nil {
		return p.Mode == "native" // a newcomer joins it as it is
	}
	return i.TriesNative && len(checkNative(h, i)) == 0
}

// checkNative finds what keeps the program out of the driver. It then runs in generic
// mode, which rules out zero-copy.
func checkNative(h Host, i Interface) (findings []Finding) {
	nic, known := i.NIC, drivers[i.NIC.Driver]
	if !i.TriesNative || nic.Program != nil && nic.Program.Mode == "native" {
		return nil
	}
	if known.maxMTU > 0 && nic.MTU > known.maxMTU && !nic.offers(h, MultiBuffer) {
		f := Findingf(Advice, "%s has native XDP only up to MTU %d, and %s has %d; change it on all hosts of the subnet", nic.Driver, known.maxMTU, nic.Name, nic.MTU)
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
		return []Finding{Findingf(Advice, "%s offers no native XDP on %s, so the program runs in the slower generic mode", nic.Driver, nic.Name)}
	}
	return findings
}

func checkSpareQueues(nic NIC) []Finding {
	c, most := nic.Channels, nic.mostQueues()
	switch {
	case most == 0:
		return []Finding{Findingf(Advice, "%s needs a spare queue for native XDP, and %s has only one: give the machine more", nic.Driver, nic.Name)}
	case c.queues() > most || c.Receive != c.Send:
		f := Findingf(Advice, "%s has native XDP only with at most %d of its %d queues, and as many for sending as for receiving", nic.Driver, most, c.maxQueues())
		return []Finding{f.Mend("%s", nic.setQueues(min(most, c.queues())))}
	}
	return nil
}

func checkZeroCopy(h Host, i Interface) []Finding {
	nic, since := i.NIC, drivers[i.NIC.Driver].zeroCopy
	switch {
	case nic.offers(h, ZeroCopy):
		return nil
	case nic.Features != nil && since == release{}:
		return []Finding{Findingf(Note, "%s has no zero-copy mode, so frames are copied", nic.Driver)}
	case since != release{} && !h.reaches(since):
		return []Finding{Findingf(Advice, "%s has zero-copy mode from Linux %v, so frames are copied until the kernel is upgraded", nic.Driver, since)}
	}
	return []Finding{Findingf(Note, "%s is not known to have zero-copy mode on %s, so frames are copied", nic.Driver, nic.Name)}
}
