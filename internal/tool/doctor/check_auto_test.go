package doctor

import (
	"slices"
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
		"no native XDP":      {NIC{Driver: "e1000e", Features: []Feature{}}, false, "udp", Degraded, "turn GRO off"},
		"a reset":            {NIC{Driver: "igb", Features: zeroCopy}, false, best, Advice, "xnic-keep@eth1"},
		"a kept program":     {NIC{Driver: "igb", Features: zeroCopy, Program: kept}, false, best, Healthy, ""},
		"a bond":             {NIC{Driver: "igb", Features: zeroCopy, Bond: "bond0"}, false, "udp", Degraded, "xnic-keep@bond0"},
		"a kept bond":        {NIC{Driver: "igb", Features: zeroCopy, Bond: "bond0", Program: kept}, false, best, Healthy, ""},
		"hardware GRO":       {NIC{Driver: "virtio_net", Features: plain, HardwareGRO: true}, false, "udp", Degraded, "slow all TCP"},
		"Amazon's ena":       {NIC{Driver: "ena", Features: zeroCopy, Program: kept}, false, "xdp (native, copy)", Note, "each zero-copy socket"},
		"LACP":               {NIC{Driver: "bonding"}, true, "udp", Degraded, "XNIC_ATTACH=generic"},
		"a kept bond of ice": {NIC{Driver: "ice", Features: zeroCopy, Bond: "bond0", Program: kept}, false, "xdp (native, copy)", Note, "fail over"},
		"a wildcard":         {NIC{Driver: "igb", Features: zeroCopy}, false, best, Advice, "a wildcard address uses UDP"},
		"a feared reset":     {NIC{Driver: "other", Features: zeroCopy}, false, best, Note, "a wildcard address uses UDP"},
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

func TestLockedMemoryIsJudgedByTheRing(t *testing.T) {
	h := privileged("6.15.0")
	h.Capabilities = slices.DeleteFunc(h.Capabilities, func(name string) bool { return name == lockCapability })
	h.LockedMemory = 20 << 20
	for ring, want := range map[int]struct{ device, text string }{
		1024: {"xdp (native, zero-copy)", "16 MiB in zero-copy mode"},
		4096: {"xdp (native, copy)", "28 MiB in zero-copy mode, so frames are copied"},
	} {
		nic := NIC{Driver: "ice", Kind: "device", MTU: 1500, Features: zeroCopy, Ring: Ring{Size: ring, Max: 8160}}
		r := Judge(Facts{h, []Interface{on(nic)}})
		if picked(r) != want.device || !strings.Contains(r.String(), want.text) {
			t.Errorf("with a ring of %d, want %+v, got:\n%s", ring, want, r)
		}
	}
}

func TestJumboZeroCopyDependsOnTheKernel(t *testing.T) {
	nic := NIC{Driver: "i40e", Kind: "device", MTU: 9000, Features: complete}
	before := Judge(Facts{privileged("6.12.0"), []Interface{on(nic)}})
	if picked(before) != "xdp (native, copy)" || !strings.Contains(before.String(), "MTU 3046 before Linux 7.3.11") {
		t.Errorf("on an older kernel:\n%s", before)
	}
	if after := Judge(Facts{privileged("7.4.0"), []Interface{on(nic)}}); picked(after) != "xdp (native, zero-copy)" {
		t.Errorf("on a newer kernel:\n%s", after)
	}
}
