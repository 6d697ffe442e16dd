package doctor

import (
	"cmp"
	"strings"

	"github.com/xnic-net/xnic/internal/nicdriver"
)

const wildcardWaits = "an endpoint on a wildcard address uses UDP here unless the program is attached already"

// decide gives the facts to the function that an endpoint asks too.
func decide(h Host, i Interface) nicdriver.Decision {
	nic := i.NIC
	facts := nicdriver.Facts{
		Name: nic.Name, Driver: nic.Driver, Kind: nic.Kind, Kernel: h.release(), MTU: nic.MTU,
		Stacked: i.OverHardware, OverHardware: i.OverHardware, InBond: nic.Bond != "", HardwareGRO: nic.HardwareGRO,
	}
	if nic.Program != nil {
		facts.Attached = nicdriver.Mode(nic.Program.Mode)
	}
	return nicdriver.Decide(facts, "")
}

// checkAuto explains what the attach mode auto declines, and advises keeping the program
// where its coming and going resets the link.
func checkAuto(h Host, i Interface) []Finding {
	d := decide(h, i)
	nic := i.NIC
	switch {
	case d.Declined != "" && d.Remedy == "":
		return []Finding{Findingf(Degraded, "auto declines AF_XDP: %s", d.Declined)}
	case d.Declined != "":
		return []Finding{mendByKeeping(Findingf(Degraded, "auto declines AF_XDP until the program is kept: %s", d.Declined), nic)}
	case d.WhyNoFallback != "" && !runsNatively(h, i):
		return []Finding{Findingf(Degraded, "auto declines AF_XDP without native XDP: %s", d.WhyNoFallback)}
	}
	var findings []Finding
	if d.WhyCopy != "" && nic.goesZeroCopy(h) { // or else checkZeroCopy has said why
		findings = append(findings, Findingf(Note, "auto copies frames: %s", d.WhyCopy))
	}
	kept := nic.Program != nil && nic.Program.Kept
	switch {
	case !d.Resets || kept:
	case nic.limits().Resets:
		f := Findingf(Advice, "%s resets the link when the first xnic process starts and when the last ends, which stalls all "+
			"traffic on it for a moment, so %s; keep the program attached between jobs", nic.Driver, wildcardWaits)
		findings = append(findings, mendByKeeping(f, nic))
	default: // Of a driver that the table lacks, a reset is only feared.
		f := Findingf(Note, "%s may reset the link for an XDP program, so %s", nic.Driver, wildcardWaits)
		findings = append(findings, mendByKeeping(f, nic))
	}
	return findings
}

func mendByKeeping(f Finding, nic NIC) Finding {
	// In the name of a unit, a hyphen stands for a slash.
	name := strings.ReplaceAll(cmp.Or(nic.Bond, nic.Name), "-", `\\x2d`)
	return f.Mend("sudo systemctl enable --now xnic-keep@%s", name)
}
