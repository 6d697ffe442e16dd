package doctor

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"unsafe"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/internal/device/xdpdev"
)

var programModes = map[uint32]string{
	nl.XDP_ATTACHED_DRV: "native", nl.XDP_ATTACHED_SKB: "generic", nl.XDP_ATTACHED_HW: "offloaded",
	nl.XDP_ATTACHED_HW + 1: "mixed",
}

func gatherNIC(link *netlink.LinkAttrs, ipv6 bool) (NIC, error) {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return NIC{}, err
	}
	defer tool.Close()
	// Drivers need not answer these, and then the facts stay zero.
	driver, _ := tool.DriverInfo(link.Name)
	offloads, _ := tool.Features(link.Name)
	c, _ := tool.GetChannels(link.Name)
	coalesce, _ := tool.GetCoalesce(link.Name)
	ring, _ := tool.GetRing(link.Name)

	nic := NIC{
		Name: link.Name, Driver: driver.Driver, DriverVersion: driver.Version, MTU: link.MTU, MaxMTU: maxMTU(link.Index),
		Channels: Channels{
			Combined: int(c.CombinedCount), Receive: int(c.RxCount), Send: int(c.TxCount),
			MaxCombined: int(c.MaxCombined), MaxReceive: int(c.MaxRx), MaxSend: int(c.MaxTx),
		},
		LRO: offloads["rx-lro"], HardwareGRO: offloads["rx-gro-hw"], NoGRO: offloads != nil && !offloads["rx-gro"],
		VFs: len(link.Vfs), IgnoresPorts: ignoresPorts(link.Name, ipv6),
		Bus: driver.BusInfo, Firmware: driver.FwVersion,
		Moderation: Moderation{Microseconds: int(coalesce.RxCoalesceUsecs), Adaptive: coalesce.UseAdaptiveRxCoalesce != 0},
		Ring:       Ring{Size: int(ring.RxPending), Max: int(ring.RxMaxPending)},
	}
	nic.locate(os.DirFS("/"))
	if speed, err := tool.CmdGet(&ethtool.EthtoolCmd{}, link.Name); err == nil && speed != math.MaxUint32 {
		nic.SpeedMbit = speed
	}
	for _, name := range slices.Sorted(maps.Keys(offloads)) {
		if offloads[name] {
			nic.Offloads = append(nic.Offloads, name)
		}
	}
	if xdp := link.Xdp; xdp != nil && xdp.Attached {
		nic.Program = &Program{
			ID: xdp.ProgId, Mode: programModes[xdp.AttachMode],
			Holders: bpf.Holders(link.Index), QueuesTaken: xdpdev.QueuesTaken(link.Index), Kept: xdpdev.Kept(link.Index),
		}
	}
	nic.Features, err = xdpFeatures(link.Index)
	if err != nil {
		return nic, fmt.Errorf("read the XDP features: %w", err)
	}
	return nic, nil
}

// maxMTU reads IFLA_MAX_MTU, which the library leaves out. It returns 0 if the kernel does not tell.
func maxMTU(ifindex int) int {
	link := nl.NewIfInfomsg(unix.AF_UNSPEC)
	link.Index = int32(ifindex)
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_ACK)
	request.AddData(link)
	replies, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil || len(replies) != 1 {
		return 0
	}
	attributes, _ := nl.ParseRouteAttr(replies[0][link.Len():])
	for _, a := range attributes {
		if a.Attr.Type == unix.IFLA_MAX_MTU {
			return int(nl.NativeEndian().Uint32(a.Value))
		}
	}
	return 0
}

// ignoresPorts asks what "ethtool -n NAME rx-flow-hash udp4" does, which the library cannot.
func ignoresPorts(name string, ipv6 bool) bool {
	const hashesSourcePort = 1 << 6 // RXH_L4_B_0_1
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	query := struct { // as much of struct ethtool_rxnfc as this command uses
		command, flow uint32
		fields        uint64
	}{command: unix.ETHTOOL_GRXFH, flow: unix.UDP_V4_FLOW}
	if ipv6 {
		query.flow = unix.UDP_V6_FLOW
	}
	request := struct { // struct ifreq
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&query)}
	copy(request.name[:], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0 && query.fields&hashesSourcePort == 0
}
