package doctor

import (
	"strings"
	"testing"
)

func TestDPDK(t *testing.T) {
	const port, rebind = "0000:3b:00.0", "dpdk-devbind.py -b vfio-pci 0000:3b:00.0"
	ample := HugePages{Total: 1 << 30, Free: 1 << 30}
	ready := Card{Present: true, Driver: vfio, Usable: true, Group: "7"}
	card := func(change func(*Card)) DPDK {
		c := ready
		change(&c)
		return DPDK{HugePages: ample, Card: &c}
	}
	for name, c := range map[string]struct {
		dpdk  DPDK
		level Level
		text  string
	}{
		"ready":             {card(func(*Card) {}), Healthy, "IOMMU group    7"},
		"bad arguments":     {DPDK{Refusal: "no port"}, Broken, "export XNIC_DPDK_ARGS"},
		"no huge pages":     {DPDK{}, Broken, "echo 64 | sudo tee"},
		"none wanted":       {DPDK{NoHuge: true}, Healthy, port},
		"few huge pages":    {DPDK{HugePages: HugePages{4 << 20, 4 << 20, 4 << 20}}, Advice, "echo 66 |"},
		"huge pages in use": {DPDK{HugePages: HugePages{Total: 1 << 30}}, Note, "a further port"},
		"no card":           {card(func(c *Card) { *c = Card{} }), Broken, "lspci"},
		"the kernel's": {card(func(c *Card) {
			c.Driver = "ena"
			c.Usable = false
		}), Broken, rebind},
		"nobody's": {card(func(c *Card) {
			c.Driver = ""
			c.Usable = false
		}), Broken, rebind},
		"shared": {card(func(c *Card) {
			c.Driver = "mlx5_core"
			c.Group = ""
		}), Healthy, "mlx5_core"},
		"no IOMMU": {card(func(c *Card) {
			c.Driver = "ena"
			c.Usable = false
			c.Group = ""
		}), Broken, "enable_unsafe_noiommu_mode"},
		"no-IOMMU mode": {card(func(c *Card) {
			c.Group = ""
			c.NoIOMMUMode = true
		}), Note, "all memory"},
		"UIO alone": {card(func(c *Card) {
			c.Driver = "igb_uio"
			c.Group = ""
		}), Note, "all memory"},
		"UIO passing through": {card(func(c *Card) { c.Driver = "igb_uio" }), Advice, rebind},
		"UIO translated": {card(func(c *Card) {
			c.Driver = "igb_uio"
			c.Translated = true
		}), Broken, rebind},
		"beside a bridge": {card(func(c *Card) { c.Mates = map[string]string{"0000:3a:00.0": "pcieport"} }), Healthy, "with 0000:3a:00.0"},
		"beside its twin": {card(func(c *Card) { c.Mates = map[string]string{"0000:3b:00.1": "ixgbe"} }), Broken,
			"0000:3b:00.1/driver/unbind"},
		"another user's": {card(func(c *Card) { c.Denied = "/dev/vfio/7" }), Advice, "chown USER /dev/vfio/7"},
	} {
		// A chosen port needs neither AF_XDP's capabilities nor an interface.
		c.dpdk.Port = port
		c.dpdk.Chosen = true
		r := Judge(Facts{Host: Host{Kernel: "6.8.0", LockedMemory: Unlimited, DPDK: &c.dpdk}})
		if r.Level != c.level || !strings.Contains(r.String(), c.text) {
			t.Errorf("%s: want %s and %q, got:\n%v", name, c.level, c.text, r)
		}
		h := privileged("6.8.0")
		c.dpdk.Chosen = false
		h.DPDK = &c.dpdk
		r = Judge(Facts{h, []Interface{on(NIC{Driver: "ice", MTU: 1500, Features: complete})}})
		if r.Level.ExitStatus() != 0 || picked(r) != "xdp (native, zero-copy)" || !strings.Contains(r.String(), c.text) {
			t.Errorf("%s: a port that is not chosen gives:\n%v", name, r)
		}
	}
}

func TestDPDKIsExaminedOnlyWhereItIsUsed(t *testing.T) {
	const virtual = "--no-huge --vdev net_memif0"
	for _, c := range []struct {
		device, args, choice, port string
		chosen                     bool
	}{
		{"", "", "", "", false},
		{"xdp", " ", "eth1", "", false},
		{"", virtual, "eth1", "net_memif0", false},
		{"dpdk", virtual, "", "net_memif0", true},
		{"", virtual, "FF:1F.7", "0000:ff:1f.7", true},
		{"dpdk", "", "", "", true},
	} {
		t.Setenv("XNIC_DEVICE", c.device)
		t.Setenv("XNIC_DPDK_ARGS", c.args)
		d := gatherDPDK(c.choice)
		if (d != nil) != (c.port != "" || c.chosen) || d != nil && (d.Port != c.port || d.Chosen != c.chosen ||
			(d.Refusal == "") != (c.port != "")) {
			t.Errorf("%+v gives %+v", c, d)
		}
	}
}
