package doctor

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

var (
	plain    = []Feature{"basic", Redirect}
	zeroCopy = []Feature{"basic", Redirect, ZeroCopy}
	complete = []Feature{"basic", Redirect, ZeroCopy, MultiBuffer}
)

const startManager = "xnic node --iface eth1"

func privileged(kernel string) Host {
	h := Host{Kernel: kernel, Executable: "/opt/my tools/xnic", LockedMemory: 8 << 20, NUMANodes: 1}
	for _, c := range capabilities {
		h.Capabilities = append(h.Capabilities, c.name)
	}
	return h
}

func on(nic NIC) Interface {
	nic.Name = "eth1"
	return Interface{
		Name: "eth1", Up: true, Carrier: true, MTU: nic.MTU, TriesNative: true, NIC: nic,
		Addrs: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")},
	}
}

func commands(r Report) (all []string) {
	for _, f := range slices.Concat(r.Findings, r.Interfaces[0].Findings) {
		if f.Command != "" {
			all = append(all, strings.TrimPrefix(f.Command, "sudo "))
		}
	}
	return all
}

func picked(r Report) string {
	v := r.Interfaces[0]
	return DescribeDevice(v.Device, v.Attach, v.ZeroCopy)
}

func TestDrivers(t *testing.T) {
	const best, native, declined = "xdp (native, zero-copy)", "xdp (native, copy)", "udp"
	eight := Channels{Combined: 8, MaxCombined: 8}
	for name, c := range map[string]struct {
		kernel   string
		nic      NIC
		device   string
		commands []string
	}{
		"mlx5 with jumbo frames": {"6.12.1", NIC{Driver: "mlx5_core", MTU: 9000, Features: complete}, native, nil},
		"mlx5 before multi-buffer": {"6.1.0-18-amd64", NIC{Driver: "mlx5_core", MTU: 9000}, declined,
			[]string{"ip link set eth1 mtu 3498"}},
		"GRO off": {"6.12.1", NIC{Driver: "mlx5_core", MTU: 1500, Features: complete, NoGRO: true}, best,
			[]string{"ethtool -K eth1 gro on"}},
		"mlx5 with LRO": {"6.12.1", NIC{Driver: "mlx5_core", MTU: 1500, Features: complete, LRO: true}, declined,
			[]string{"ethtool -K eth1 lro off"}},
		"mlx5 with queues beside RSS": {"5.19.0", NIC{Driver: "mlx5_core", MTU: 1500}, native, nil},
		"i40e at its limit":           {"6.1.0", NIC{Driver: "i40e", MTU: 3046}, best, nil},
		"i40e above it":               {"6.1.0", NIC{Driver: "i40e", MTU: 3047}, declined, []string{"ip link set eth1 mtu 3046"}},
		"ice with jumbo frames":       {"6.8.0", NIC{Driver: "ice", MTU: 9000, Features: complete}, native, nil},
		"ice before multi-buffer":     {"6.2.0", NIC{Driver: "ice", MTU: 9000}, declined, []string{"ip link set eth1 mtu 3046"}},
		"ixgbe with SR-IOV": {"6.8.0", NIC{Driver: "ixgbe", MTU: 1500, Features: zeroCopy, VFs: 2}, declined,
			[]string{"echo 0 | sudo tee /sys/class/net/eth1/device/sriov_numvfs"}},
		"ixgbe hashing addresses": {"6.8.0", NIC{Driver: "ixgbe", MTU: 1500, Features: zeroCopy, Channels: eight,
			IgnoresPorts: true}, best, []string{"ethtool -N eth1 rx-flow-hash udp4 sdfn"}},
		"igc with jumbo frames": {"6.8.0", NIC{Driver: "igc", MTU: 9000, Features: zeroCopy}, declined,
			[]string{"ip link set eth1 mtu 1500"}},
		"ena that needs no spare queues": {"6.8.0", NIC{Driver: "ena", MTU: 1500, Features: plain, Channels: eight}, native, nil},
		"mlx5 with hardware GRO": {"6.12.1", NIC{Driver: "mlx5_core", MTU: 1500, Features: []Feature{}, HardwareGRO: true}, declined,
			[]string{"ethtool -K eth1 rx-gro-hw off"}},
		"bnxt": {"6.1.0", NIC{Driver: "bnxt_en", MTU: 9000, Channels: eight}, native, nil},
		"bnxt with separate channels": {"6.8.0", NIC{Driver: "bnxt_en", MTU: 1500, Features: plain, Channels: Channels{Receive: 4,
			Send: 4}}, declined, []string{"ethtool -L eth1 rx 0 tx 0 combined 4"}},
		"gve that allows jumbo frames": {"6.8.0", NIC{Driver: "gve", MTU: 1460, MaxMTU: 8896, Features: zeroCopy,
			Channels: Channels{Receive: 2, Send: 2, MaxReceive: 4, MaxSend: 4}}, native, nil},
		"ena as it boots": {"6.8.0", NIC{Driver: "ena", MTU: 9001, Features: []Feature{}, Channels: eight}, declined,
			[]string{"ip link set eth1 mtu 3498", "ethtool -L eth1 combined 4"}},
		"ena mended": {"6.8.0", NIC{Driver: "ena", MTU: 3498, Features: plain, Channels: Channels{Combined: 4,
			MaxCombined: 8}}, native, nil},
		"gve as it boots": {"6.8.0", NIC{Driver: "gve", MTU: 8896, Features: zeroCopy, Channels: Channels{Receive: 4,
			Send: 4, MaxReceive: 4, MaxSend: 4}}, declined, []string{"ip link set eth1 mtu 2032", "ethtool -L eth1 rx 2 tx 2"}},
		"gve with unequal queues": {"6.8.0", NIC{Driver: "gve", MTU: 1460, Features: zeroCopy, Channels: Channels{Receive: 1,
			Send: 2, MaxReceive: 4, MaxSend: 4}}, declined, []string{"ethtool -L eth1 rx 1 tx 1"}},
		"gve with one queue": {"6.8.0", NIC{Driver: "gve", MTU: 1460, Features: zeroCopy, Channels: Channels{Receive: 1,
			Send: 1, MaxReceive: 1, MaxSend: 1}}, declined, nil},
		"gve before XDP": {"6.1.0", NIC{Driver: "gve", MTU: 1460, Channels: Channels{Receive: 2, Send: 2,
			MaxReceive: 4, MaxSend: 4}}, declined, nil},
		"a driver without XDP": {"6.8.0", NIC{Driver: "e1000e", MTU: 1500, Features: []Feature{}}, declined, nil},
		"all queues taken": {"6.8.0", NIC{Driver: "ice", MTU: 1500, Features: complete,
			Channels: Channels{Combined: 2, MaxCombined: 16}, Program: &Program{Mode: "native", Holders: 1, QueuesTaken: 2}},
			"udp", []string{"ethtool -L eth1 combined 16", startManager}},
		"veth taken in generic mode": {"6.8.0", NIC{Driver: "veth", MTU: 1500, Features: plain, Channels: Channels{Receive: 2,
			MaxReceive: 4}, Program: &Program{Mode: "generic", Holders: 1, QueuesTaken: 1}}, "udp", []string{startManager}},
	} {
		if c.nic.Driver != "veth" {
			c.nic.Kind = "device"
		}
		r := Judge(Facts{privileged(c.kernel), []Interface{on(c.nic)}})
		got := slices.DeleteFunc(commands(r), func(command string) bool { return strings.Contains(command, "xnic-keep@") })
		isDeclined := c.device == declined && c.nic.Program == nil
		if isDeclined {
			got = slices.DeleteFunc(got, func(command string) bool { return command == startManager })
		}
		if picked(r) != c.device || !slices.Equal(got, c.commands) || (r.Level.ExitStatus() != 0) != isDeclined {
			t.Errorf("%s: want %s and %q, got:\n%s", name, c.device, c.commands, r)
		}
	}
}

func TestShortfalls(t *testing.T) {
	const setcap = "setcap cap_bpf,cap_net_admin,cap_net_raw,cap_perfmon,cap_ipc_lock=ep '/opt/my tools/xnic'"
	unlock := func(h *Host, limit int64) {
		h.Capabilities = h.Capabilities[:4]
		h.LockedMemory = limit
	}
	for name, c := range map[string]struct {
		change  func(*Host, *Interface)
		level   Level
		command string
	}{
		"nothing": {func(*Host, *Interface) {}, Healthy, ""},
		"no capabilities": {func(h *Host, _ *Interface) {
			h.Capabilities = nil
			h.LockedMemory = Unlimited
		}, Degraded, setcap + "\n" + startManager},
		"little memory":    {func(h *Host, _ *Interface) { unlock(h, 64<<10) }, Degraded, setcap + "\n" + startManager},
		"some memory":      {func(h *Host, _ *Interface) { unlock(h, 8<<20) }, Advice, setcap},
		"unlimited memory": {func(h *Host, _ *Interface) { unlock(h, Unlimited) }, Healthy, ""},
		"seccomp":          {func(h *Host, _ *Interface) { h.XDPRefusal = "operation not permitted" }, Degraded, ""},
		"old kernel":       {func(h *Host, _ *Interface) { h.Kernel = "5.19.17" }, Advice, ""},
		"two NUMA nodes": {func(h *Host, i *Interface) {
			h.NUMANodes = 2
			i.NIC.NUMANode = 1
		}, Note, "numactl --cpunodebind=1 --preferred=1 PROGRAM"},
		"down":     {func(_ *Host, i *Interface) { i.Up = false }, Broken, "ip link set eth1 up"},
		"no cable": {func(_ *Host, i *Interface) { i.Carrier = false }, Broken, ""},
		"bond member": {func(_ *Host, i *Interface) {
			i.Addrs = nil
			i.Master = "bond0"
		}, Broken, "xnic doctor bond0"},
		"tiny MTU": {func(_ *Host, i *Interface) { i.MTU = 575 }, Broken, "ip link set eth1 mtu 1500"},
		"tunnel":   {func(_ *Host, i *Interface) { i.Refusal = "not Ethernet" }, Degraded, ""},
		"foreign program": {func(_ *Host, i *Interface) { i.NIC.Program = &Program{Mode: "native"} }, Degraded,
			"ip link set eth1 xdpdrv off"},
	} {
		h := privileged("6.12.0")
		i := on(NIC{Driver: "flawless", MTU: 1500, Features: complete})
		c.change(&h, &i)
		if r := Judge(Facts{h, []Interface{i}}); r.Level != c.level || strings.Join(commands(r), "\n") != c.command {
			t.Errorf("%s: want %s and %q, got:\n%s", name, c.level, c.command, r)
		}
	}
}

func TestAManagerStandsIn(t *testing.T) {
	own := netip.MustParseAddrPort("10.0.0.1:7400")
	other := netip.MustParseAddrPort("10.9.0.1:7400")
	for name, c := range map[string]struct {
		manager          Manager
		privileged, full bool
		device           string
		level            Level
		text             string
	}{
		"for privileges":     {Manager{Addr: own, XDP: true}, false, false, "node", Note, "stands in"},
		"for a queue":        {Manager{Addr: own, XDP: true}, true, true, "node", Healthy, "at /run/n"},
		"not when unneeded":  {Manager{Addr: own, XDP: true}, true, false, "xdp", Healthy, "at /run/n"},
		"not without AF_XDP": {Manager{Addr: own}, false, false, "udp", Degraded, "has no AF_XDP"},
		"not elsewhere":      {Manager{Addr: other, XDP: true}, false, false, "udp", Degraded, "serves 10.9.0.1, not eth1"},
		"not when dead":      {Manager{Trouble: "connection refused"}, false, false, "udp", Degraded, "connection refused"},
	} {
		h := privileged("6.12.0")
		i := on(NIC{Driver: "flawless", MTU: 1500, Features: complete})
		h.Manager = &c.manager
		c.manager.Socket = "/run/n"
		if !c.privileged {
			h.Capabilities = nil
			h.LockedMemory = 64 << 10
		}
		if c.full {
			i.NIC.Program = &Program{Mode: "native", Holders: 1, QueuesTaken: 1}
		}
		if r := Judge(Facts{h, []Interface{i}}); r.Interfaces[0].Device != c.device || r.Level != c.level ||
			!strings.Contains(r.String(), c.text) {
			t.Errorf("%s: want %s, %s and %q, got:\n%s", name, c.device, c.level, c.text, r)
		}
	}
}

func TestBestInterfaceDecides(t *testing.T) {
	h := privileged("6.12.0")
	good := on(NIC{Driver: "flawless", MTU: 1500, Features: complete})
	if r := Judge(Facts{h, []Interface{{Name: "spare"}, good}}); r.Level != Healthy {
		t.Errorf("a spare port fails the host:\n%s", r)
	}
	if r := Judge(Facts{Host: h}); r.Level != Broken || len(r.Findings) != 1 {
		t.Errorf("a host without an interface passes:\n%s", r)
	}
}
