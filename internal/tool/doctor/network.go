package doctor

import (
	"net"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/internal/tool/doctor/firewall"
)

// jobPort stands for the ports that jobs get from the kernel.
const jobPort = 49152

// A Network says how the host treats the peers on the subnet of an interface's first address.
type Network struct {
	// LeavesBy is the other interface that the routes pick for them, if any.
	LeavesBy string `json:"leaves_by,omitempty"`
	// AnswersARP is another interface on the subnet that would answer ARP for the address, if any.
	AnswersARP string           `json:"answers_arp,omitempty"`
	Blocks     []firewall.Block `json:"firewall_blocks,omitempty"`
	// FirewallError says why the firewall's rules could not be read.
	FirewallError string `json:"firewall_error,omitempty"`
}

func gatherNetwork(name string, index int, own netip.Prefix) (n Network) {
	peer := somePeer(own)
	if !peer.IsValid() {
		return n
	}
	n.LeavesBy = LeavesBy(own.Addr(), peer)
	n.AnswersARP = answersARP(name, own)
	var err error
	n.Blocks, err = firewall.Check(firewall.Datagram{
		Interface: name, Index: index, From: peer, To: netip.AddrPortFrom(own.Addr(), jobPort),
	})
	if err != nil {
		n.FirewallError = err.Error()
	}
	return n
}

// somePeer returns an address of the subnet that is not this host's, if there is one.
func somePeer(own netip.Prefix) netip.Addr {
	local, _ := route.Addresses("") // Without them the peer may be local, and nothing is found.
	for peer := own.Masked().Addr().Next(); own.Contains(peer); peer = peer.Next() {
		if !slices.ContainsFunc(local, func(p netip.Prefix) bool { return p.Addr() == peer }) {
			return peer
		}
	}
	return netip.Addr{}
}

// LeavesBy returns the interface by which packets from a local address go to peer, unless that
// is the address's own, or cannot be told. It only looks the route up.
func LeavesBy(own, peer netip.Addr) string {
	routes, err := route.Open()
	if err != nil {
		return ""
	}
	defer routes.Close()
	owner, err := routes.Interface(own)
	if err != nil {
		return ""
	}
	hop, err := routes.NextHop(own, peer)
	if err != nil || hop.Local || hop.Index == owner.Index {
		return ""
	}
	other, err := net.InterfaceByIndex(hop.Index)
	if err != nil {
		return ""
	}
	return other.Name
}

// answersARP looks for "ARP flux": by default Linux answers for all its addresses on every interface.
func answersARP(name string, own netip.Prefix) string {
	interfaces, _ := net.Interfaces() // Gather has just listed them.
	for _, other := range interfaces {
		if other.Name == name || !own.Addr().Is4() || isStrictAboutARP("all") || isStrictAboutARP(other.Name) {
			continue
		}
		addrs, _ := route.Addresses(other.Name)
		if slices.ContainsFunc(addrs, func(p netip.Prefix) bool { return p.Masked() == own.Masked() }) {
			return other.Name
		}
	}
	return ""
}

func isStrictAboutARP(name string) bool {
	conf := "/proc/sys/net/ipv4/conf/" + name
	return attribute(conf+"/arp_ignore") != "0" || attribute(conf+"/arp_filter") != "0"
}

// checkNetwork finds what affects every device alike, and so has no bearing on what auto picks.
func checkNetwork(i Interface) (findings []Finding) {
	if !i.Up || !i.Carrier || len(i.Addrs) == 0 {
		return nil
	}
	own, subnet := i.Addrs[0].Addr(), i.Addrs[0].Masked()
	if other := i.Network.LeavesBy; other != "" {
		ip := "sudo ip"
		if own.Is6() {
			ip += " -6"
		}
		// Adding the index keeps the tables of several interfaces apart, and clear of the kernel's own.
		table := 7400 + i.Index
		f := Findingf(Advice, "the route from %v to %v leaves by %s, not %s, so packets take that NIC, through the kernel",
			own, subnet, other, i.Name)
		findings = append(findings, f.Mend("%[1]s route add %[2]v dev %[3]s table %[4]d && %[1]s rule add from %[5]v table %[4]d",
			ip, subnet, i.Name, table, own))
	}
	if other := i.Network.AnswersARP; other != "" {
		f := Findingf(Advice, "%s is on the same subnet and also answers ARP for %v, so peers may send to that NIC", other, own)
		findings = append(findings, f.Mend("sudo sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"))
	}
	for _, b := range i.Network.Blocks {
		f := Findingf(Advice, "the firewall (chain %s of table %s %s) seems to stop UDP from %v to the ports that jobs pick: "+
			"peers then cannot connect to an endpoint that has no AF_XDP queue, and long messages are slower", b.Chain, b.Family,
			b.Table, subnet)
		findings = append(findings, f.Mend("sudo %s", b.Remedy(subnet)))
	}
	return findings
}

func (n Network) describeFirewall() string {
	switch {
	case n.FirewallError != "":
		return "not read, which takes cap_net_admin and nftables"
	case len(n.Blocks) > 0:
		return "stops UDP"
	}
	return "no nftables rule stops UDP"
}
