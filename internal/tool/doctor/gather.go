package doctor

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/device/xdpdev"
	"github.com/xnic-net/xnic/internal/route"
)

// Gather collects the facts of the calling thread's network namespace, and needs no
// privileges. The choice lists interfaces by name, or by a subnet in which they have an
// address; if it is empty, all but loopback are described. A PCI address names a DPDK
// port, which then takes the place of the interfaces, as it does under XNIC_DEVICE=dpdk.
func Gather(choice string) (facts Facts, err error) {
	facts.Host, err = gatherHost()
	if err != nil {
		return facts, err
	}
	facts.Host.Manager = gatherManager()
	facts.Host.DPDK = gatherDPDK(choice)
	if facts.Host.DPDK.chosen() {
		return facts, nil
	}
	links, err := netlink.LinkList()
	if err != nil {
		return facts, fmt.Errorf("list the interfaces: %w", err)
	}
	selection, err := route.ParseSelection(choice)
	if err != nil {
		return facts, err
	}
	for _, link := range links {
		attrs := link.Attrs()
		addrs, err := addressesOf(link, selection)
		if err != nil {
			return facts, fmt.Errorf("list the addresses of %s: %w", attrs.Name, err)
		}
		byDefault := len(selection) == 0 && attrs.Flags&net.FlagLoopback == 0
		named := selection.Fits(attrs.Name, netip.Addr{})
		inSubnet := len(selection) > 0 && len(addrs) > 0
		if named || byDefault || inSubnet {
			i, err := gatherInterface(link, addrs)
			if err != nil {
				return facts, fmt.Errorf("examine %s: %w", attrs.Name, err)
			}
			facts.Interfaces = append(facts.Interfaces, i)
		}
	}
	return facts, nil
}

// addressesOf lists those that could reach another host, IPv4 first, as a job picks them.
func addressesOf(link netlink.Link, within route.Selection) ([]netip.Prefix, error) {
	addrs, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	found := []netip.Prefix{}
	for _, addr := range addrs {
		prefix, _ := netip.ParsePrefix(addr.IPNet.String())
		if ip := prefix.Addr(); ip.IsGlobalUnicast() && (len(within) == 0 || within.Fits(link.Attrs().Name, ip)) {
			found = append(found, prefix)
		}
	}
	slices.SortStableFunc(found, func(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return found, err
}

func gatherInterface(link netlink.Link, addrs []netip.Prefix) (i Interface, err error) {
	attrs := link.Attrs()
	i = Interface{
		Name: attrs.Name, Index: attrs.Index, Kind: link.Type(), MTU: attrs.MTU, Addrs: addrs, TriesNative: true,
		Up: attrs.Flags&net.FlagUp != 0, Carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0,
	}
	if attrs.MasterIndex != 0 {
		master, err := netlink.LinkByIndex(attrs.MasterIndex)
		if err != nil {
			return i, err
		}
		i.Master = master.Attrs().Name
	}
	if len(addrs) > 0 {
		i.Network = gatherNetwork(attrs.Name, attrs.Index, addrs[0])
		plan, refusal := xdpdev.Plan(xdpdev.Config{Addr: netip.AddrPortFrom(addrs[0].Addr(), 0)})
		if refusal != nil {
			i.Refusal = refusal.Error()
		} else {
			link, err = netlink.LinkByIndex(plan.Port.Index)
		}
		if err != nil {
			return i, err
		}
		i.TriesNative = refusal == nil && plan.WhyGeneric == "" && !plan.Port.GenericOnly
		i.OverHardware = plan.Port.Card.OverHardware
	}
	i.NIC, err = gatherNIC(link.Attrs(), i.ipv6())
	i.NIC.Kind = link.Type()
	i.NIC.Bond = bondOf(link.Attrs())
	return i, err
}

func bondOf(member *netlink.LinkAttrs) string {
	master, err := netlink.LinkByIndex(member.MasterIndex)
	if err != nil || master.Type() != "bond" {
		return ""
	}
	return master.Attrs().Name
}

func (i Interface) ipv6() bool { return len(i.Addrs) > 0 && i.Addrs[0].Addr().Is6() }

// lockCapability lifts the limit on locked memory, so a high limit can stand in for it.
const lockCapability = "cap_ipc_lock"

// adminCapability also lifts the limit on a socket's buffers.
const adminCapability = "cap_net_admin"

// capabilities lists what AF_XDP takes, by the names that setcap knows.
var capabilities = []struct {
	name string
	bit  int
}{
	{"cap_bpf", unix.CAP_BPF},
	{adminCapability, unix.CAP_NET_ADMIN},
	{"cap_net_raw", unix.CAP_NET_RAW},
	{"cap_perfmon", unix.CAP_PERFMON},
	{lockCapability, unix.CAP_IPC_LOCK},
}

func gatherHost() (Host, error) {
	var system unix.Utsname
	var limit unix.Rlimit
	var sets [2]unix.CapUserData
	executable, err := os.Executable()
	err = errors.Join(err, unix.Uname(&system), unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit),
		unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
	if err != nil {
		return Host{}, fmt.Errorf("read the kernel's release, and this process's path, limits and capabilities: %w", err)
	}
	nodes, _ := filepath.Glob("/sys/devices/system/node/node[0-9]*") // only a bad pattern fails
	h := Host{
		Kernel: unix.ByteSliceToString(system.Release[:]), Executable: executable, Capabilities: []string{},
		LockedMemory: int64(limit.Cur), NUMANodes: max(1, len(nodes)), CPUs: runtime.NumCPU(), CPUModel: cpuModel(),
	}
	h.ReceiveBuffer, _ = strconv.ParseInt(attribute("/proc/sys/net/core/rmem_max"), 10, 64) // Older kernels hide it from containers.
	for _, c := range capabilities {
		if sets[c.bit/32].Effective&(1<<(c.bit%32)) != 0 {
			h.Capabilities = append(h.Capabilities, c.name)
		}
	}
	if err := tryXDP(); err != nil {
		h.XDPRefusal = err.Error()
	}
	return h, nil
}

// cpuModel returns nothing where the kernel does not tell, as on most of arm64.
func cpuModel() string {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return ""
	}
	cpus, err := proc.CPUInfo()
	if err != nil || len(cpus) == 0 {
		return ""
	}
	return cpus[0].ModelName
}

// tryXDP makes a socket and a program and drops them, neither bound nor attached.
// Capabilities do not show a seccomp filter, a user namespace or the kernel's configuration.
func tryXDP() error {
	socket, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("make an AF_XDP socket: %w", err)
	}
	defer unix.Close(socket)
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.XDP, Flags: unix.BPF_F_XDP_HAS_FRAGS,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return err
	}
	return program.Close()
}
