package doctor

import (
	"strings"
	"testing"
)

func TestWhatAutoDeclinesIsExplained(t *testing.T) {
	const best = "xdp (native, zero-copy)"
	kept := &Program{Mode: "native", Holders: 1, Kept: true}
	for name, c := range map[string]struct {
		nic          NIC
		overHardware bool
		device       string
		level        Level
		text         string
	}{
		"no native XDP":  {NIC{Driver: "e1000e", Features: []Feature{}}, false, "udp", Degraded, "turn GRO off"},
		"a reset":        {NIC{Driver: "igb", Features: zeroCopy}, false, best, Advice, "xnic-keep@eth1"},
		"a kept program": {NIC{Driver: "igb", Features: zeroCopy, Program: kept}, false, best, Healthy, ""},
		"a bond":         {NIC{Driver: "igb", Features: zeroCopy, Bond: "bond0"}, false, "udp", Degraded, "xnic-keep@bond0"},
		"a kept bond":    {NIC{Driver: "igb", Features: zeroCopy, Bond: "bond0", Program: kept}, false, best, Healthy, ""},
		"hardware GRO":   {NIC{Driver: "virtio_net", Features: plain, HardwareGRO: true}, false, "udp", Degraded, "slow all TCP"},
		"Amazon's ena":   {NIC{Driver: "ena", Features: zeroCopy, Program: kept}, false, "xdp (native, copy)", Note, "each zero-copy socket"},
		"LACP":           {NIC{Driver: "bonding"}, true, "udp", Degraded, "XNIC_ATTACH=generic"},
	} {
		c.nic.Kind = "device"
		c.nic.MTU = 1500
		i := on(c.nic)
		i.OverHardware = c.overHardware
		r := Judge(Facts{privileged("6.15.0"), []Interface{i}})
		if picked(r) != c.device || r.Level != c.level || !strings.Contains(r.String(), c.text) {
			t.Errorf("%s: want %s, %s and %q, got:\n%s", name, c.device, c.level, c.text, r)
		}
	}
}
