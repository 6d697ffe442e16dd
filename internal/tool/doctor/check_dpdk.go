package doctor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	vfio = "vfio-pci"
	// portMemory covers EAL and the buffers of a port with jumbo frames.
	portMemory = 128 << 20
	// turnOnIOMMU has no command, since each boot loader has its own.
	turnOnIOMMU = "turn it on in the firmware and, on Intel, boot with intel_iommu=on"
)

// harmless holds the drivers that VFIO allows in a group that it takes.
var harmless = []string{"", vfio, "pci-stub", "pcieport"}

func (c *Card) onUIO() bool { return c.Driver == "uio_pci_generic" || c.Driver == "igb_uio" }

func (d *DPDK) chosen() bool { return d != nil && d.Chosen }

// checkDPDK gives no more than advice on a port that programs do not use by default.
func checkDPDK(h Host) []Finding {
	d := h.DPDK
	if d == nil {
		return nil
	}
	findings := slices.Concat(d.checkHugePages(), d.checkCard(h))
	if d.Refusal != "" {
		findings = []Finding{Findingf(Broken, "%s", d.Refusal).Mend(`export XNIC_DPDK_ARGS="-a PCI_ADDRESS"`)}
	}
	for i, f := range findings {
		if !d.Chosen && f.Level.Compare(Advice) > 0 {
			findings[i].Level = Advice
			findings[i].Problem = "for DPDK: " + f.Problem
		}
	}
	return findings
}

func (d *DPDK) checkHugePages() []Finding {
	var f Finding
	switch pages := d.HugePages; {
	case d.NoHuge || pages.Free >= portMemory:
		return nil
	case pages.Total == 0:
		f = Findingf(Broken, "no huge pages are reserved, and DPDK keeps its buffers in them")
	case pages.Total < portMemory:
		f = Findingf(Advice, "only %s of huge pages are reserved, and a port takes up to %s", size(pages.Total), size(portMemory))
	default: // most likely the port is open, and a node that is busy is still healthy
		f = Findingf(Note, "only %s of huge pages are free, and a further port takes up to %s", size(pages.Free), size(portMemory))
	}
	return []Finding{f.Mend("echo %d | sudo tee %s/nr_hugepages", (d.HugePages.Small+portMemory)/smallPage, smallPool)}
}

func (d *DPDK) checkCard(h Host) (findings []Finding) {
	c := d.Card
	switch {
	case c == nil:
		return nil
	case !c.Present:
		return []Finding{Findingf(Broken, "there is no PCI device %s; this lists the network cards", d.Port).Mend("lspci -D -d ::0200")}
	case c.Usable && c.Driver != vfio && !c.onUIO():
		return nil // the kernel's driver shares the card, and maps its memory
	}
	findings = d.checkIOMMU()
	switch {
	case c.Driver == "":
		findings = append(findings, bind(Findingf(Broken, "%s is bound to no driver", d.Port), d.Port))
	case !c.Usable:
		findings = append(findings, bind(Findingf(Broken, "%s is still bound to the kernel's %s: if the host can spare it, take "+
			"its interface down and hand it over", d.Port, c.Driver), d.Port))
	case c.Denied != "" && c.Group != "" && c.Driver == vfio:
		findings = append(findings, Findingf(Advice, "this user may not open %s, and so needs a node manager that may", d.Port).
			Mend("sudo chown USER %s", c.Denied))
	case c.Denied != "":
		findings = append(findings, Findingf(Note, "without VFIO and an IOMMU only root can open %s, so other users need a node "+
			"manager", d.Port))
	case c.Driver == vfio && c.Group != "" && !h.canLock(portMemory):
		f := Findingf(Advice, "locked memory is limited to %s, and VFIO locks up to %s for a port", size(h.LockedMemory), size(portMemory))
		findings = append(findings, f.Mend("sudo prlimit --memlock=unlimited --pid $$"))
	}
	return findings
}

func (d *DPDK) checkIOMMU() (findings []Finding) {
	switch c := d.Card; {
	case c.onUIO() && c.Translated:
		return []Finding{bind(Findingf(Broken, "the IOMMU keeps %s from DPDK's memory, since %s maps none", d.Port, c.Driver), d.Port)}
	case c.onUIO() && c.Group != "":
		return []Finding{bind(Findingf(Advice, "under %s, %s can write to all memory; %s would have the IOMMU confine it",
			c.Driver, d.Port, vfio), d.Port)}
	case c.Group == "" && (c.onUIO() || c.NoIOMMUMode):
		return []Finding{Findingf(Note, "no IOMMU covers %s, so it can write to all memory; if the machine has one, %s", d.Port,
			turnOnIOMMU)}
	case c.Group == "":
		f := Findingf(Broken, "no IOMMU covers %s, and %s needs one: %s. Where there is none, as in many virtual machines, this "+
			"lets the card write to all memory", d.Port, vfio, turnOnIOMMU)
		return []Finding{f.Mend("sudo modprobe vfio && echo 1 | sudo tee /sys/module/vfio/parameters/enable_unsafe_noiommu_mode")}
	}
	for _, mate := range slices.Sorted(maps.Keys(d.Card.Mates)) {
		if driver := d.Card.Mates[mate]; !slices.Contains(harmless, driver) {
			f := Findingf(Broken, "VFIO takes a whole IOMMU group, and %s shares one with %s, which %s drives: move the card to "+
				"another slot or, if the host can spare that device, hand it over too", d.Port, mate, driver)
			findings = append(findings, f.Mend("echo %[1]s | sudo tee /sys/bus/pci/devices/%[1]s/driver/unbind", mate))
		}
	}
	return findings
}

// bind names DPDK's own tool, which refuses an interface that has routes.
func bind(f Finding, address string) Finding {
	return f.Mend("sudo modprobe %[1]s && sudo dpdk-devbind.py -b %[1]s %[2]s", vfio, address)
}

func (d *DPDK) print(w io.Writer) {
	if d == nil || d.Refusal != "" {
		return
	}
	row(w, "DPDK port", d.Port)
	row(w, "huge pages", fmt.Sprintf("%s free of %s", size(d.HugePages.Free), size(d.HugePages.Total)))
	if c := d.Card; c != nil && c.Present {
		row(w, "bound to", cmp.Or(c.Driver, "no driver"))
		row(w, "IOMMU group", strings.Join(append([]string{cmp.Or(c.Group, "none")}, slices.Sorted(maps.Keys(c.Mates))...), ", with "))
	}
}
