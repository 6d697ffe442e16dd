package nicdriver

import (
	"slices"
	"testing"
)

func TestDecide(t *testing.T) {
	card := func(driver string, mtu int) Facts {
		return Facts{Name: "eth1", Kind: "device", Driver: driver, MTU: mtu, Kernel: Release{6, 15}}
	}
	bonded := func(f Facts) Facts { f.InBond = true; return f }
	kept := func(f Facts) Facts { f.Attached = Native; return f }
	merging := func(f Facts) Facts { f.HardwareGRO = true; return f }
	native, generic, either := []Mode{Native}, []Mode{Generic}, []Mode{Native, Generic}
	hookedBond := bonded(card("igb", 1500))
	hookedBond.Attached = Generic
	for name, c := range map[string]struct {
		facts  Facts
		asked  Mode
		modes  []Mode
		copies bool
	}{
		"ice":                       {card("ice", 3046), "", native, false},
		"ice with jumbo frames":     {card("ice", 3047), "", native, true},
		"the same by name":          {card("i40e", 9000), Native, native, true},
		"mlx5 at its limit":         {card("mlx5_core", 3498), "", native, false},
		"unknown":                   {card("e1000e", 1500), "", native, false},
		"unknown with jumbo frames": {card("other", 9000), "", native, true},
		"generic by name":           {card("e1000e", 1500), Generic, generic, false},
		"ena":                       {card("ena", 1500), "", native, true},
		"ena by name":               {card("ena", 1500), Native, native, false},
		"ena by name in a bond":     {kept(bonded(card("ena", 1500))), Native, native, true},
		"a bond":                    {bonded(card("igb", 1500)), "", nil, false},
		"a bond by name":            {bonded(card("igb", 1500)), Native, nil, false},
		"a bond of unknown cards":   {bonded(card("other", 1500)), "", nil, true},
		"a kept bond":               {kept(bonded(card("igb", 1500))), "", native, false},
		"a bond that never resets":  {bonded(card("igc", 1500)), "", native, false},
		"hardware GRO":              {merging(card("virtio_net", 1500)), "", nil, false},
		"hardware GRO by name":      {merging(card("virtio_net", 1500)), Native, native, false},
		"veth":                      {Facts{Kind: "veth"}, "", []Mode{Generic, Native}, false},
		"a kept veth":               {kept(Facts{Kind: "veth"}), "", either, false},
		"a bridge of veths":         {Facts{Kind: "bridge", Stacked: true}, "", generic, false},
		"a bridge by name":          {Facts{Kind: "bridge", Stacked: true}, Native, nil, false},
		"LACP":                      {Facts{Kind: "bond", Stacked: true, OverHardware: true}, "", nil, false},
		"LACP by name":              {Facts{Kind: "bond", Stacked: true, OverHardware: true}, Generic, generic, false},

		"a bond with a generic program": {hookedBond, "", nil, false},
		"a bond of gve":                 {bonded(card("gve", 1500)), "", nil, true},
		"gve":                           {card("gve", 1460), "", native, true},
		"a kept bond of ice":            {kept(bonded(card("ice", 1500))), "", native, true},
		"a kept bond of i40e":           {kept(bonded(card("i40e", 1500))), "", native, false},
		"a veth with queues":            {Facts{Kind: "veth", Queues: 4}, "", []Mode{Generic, Native}, false},

		"xdp without native XDP":    {card("e1000e", 1500), Either, either, false},
		"xdp with jumbo frames":     {card("ice", 9000), Either, either, true},
		"xdp on a bond":             {bonded(card("igb", 1500)), Either, generic, false},
		"xdp on a kept bond":        {kept(bonded(card("igb", 1500))), Either, either, false},
		"xdp with hardware GRO":     {merging(card("virtio_net", 1500)), Either, either, false},
		"xdp on LACP":               {Facts{Kind: "bond", Stacked: true, OverHardware: true}, Either, generic, false},
		"xdp on a veth":             {Facts{Kind: "veth", Queues: 1}, Either, []Mode{Generic, Native}, false},
		"xdp on a veth with queues": {Facts{Kind: "veth", Queues: 4}, Either, either, false},
	} {
		d := Decide(c.facts, c.asked)
		if !slices.Equal(d.Modes, c.modes) || (d.WhyCopy != "") != c.copies || (d.Declined != "") != (c.modes == nil) {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestJumboFramesGoZeroCopyWhereTheDriverChainsSafely(t *testing.T) {
	for _, c := range []struct {
		driver, kernel      string
		mtu                 int
		copies, multiBuffer bool
	}{
		{"ice", "7.3.11+deb13-amd64", 9000, false, true},
		{"i40e", "7.4", 3047, false, true},
		{"idpf", "8.0.1", 9000, false, true},
		{"ice", "7.4.0", 3046, false, false},
		{"i40e", "7.3.6", 9000, true, false},
		{"ice", "7.3.0-12-generic", 9000, true, false},
		{"ice", "6.12.117", 9000, true, false},
		{"mlx5_core", "7.4.0", 9000, true, false},
		{"other", "7.4.0", 9000, true, false},
	} {
		d := Decide(Facts{Kind: "device", Driver: c.driver, Kernel: ParseRelease(c.kernel), MTU: c.mtu}, "")
		if (d.WhyCopy != "") != c.copies || d.MultiBuffer != c.multiBuffer {
			t.Errorf("%+v: got %+v", c, d)
		}
	}
}
