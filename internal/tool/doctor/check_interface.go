package doctor

import "github.com/xnic-net/xnic/proto/wire"

// Overhead returns the length of the IP and UDP headers.
func Overhead(ipv6 bool) int {
	if ipv6 {
		return 40 + 8
	}
	return 20 + 8
}

// checkLink finds the problems that make all further checks pointless.
func checkLink(i Interface) []Finding {
	least := wire.MinPayload + Overhead(i.ipv6())
	switch {
	case !i.Up:
		return []Finding{Findingf(Broken, "%s is down", i.Name).Mend("sudo ip link set %s up", i.Name)}
	case !i.Carrier:
		return []Finding{Findingf(Broken, "%s has no carrier: check the cable and the switch's port", i.Name)}
	case len(i.Addrs) == 0 && i.Master != "":
		return []Finding{Findingf(Broken, "%s has no address, being a port of %s: use that instead", i.Name, i.Master).
			Mend("xnic doctor %s", i.Master)}
	case len(i.Addrs) == 0:
		return []Finding{Findingf(Broken, "%s has no address that other hosts could reach", i.Name).
			Mend("sudo ip address add ADDRESS/PREFIX dev %s", i.Name)}
	case i.MTU < least:
		return []Finding{Findingf(Broken, "the MTU of %s is %d, and xnic needs %d", i.Name, i.MTU, least).
			Mend("sudo ip link set %s mtu 1500", i.Name)}
	case i.Refusal != "":
		return []Finding{Findingf(Degraded, "%s", i.Refusal)}
	}
	return nil
}

func checkProgram(_ Host, i Interface) []Finding {
	p := i.NIC.Program
	if p == nil || p.Holders > 0 {
		return nil
	}
	f := Findingf(Degraded, "%s has another XDP program, which xnic leaves alone: stop its owner or, if it has none, detach it", i.NIC.Name)
	hook := map[string]string{"native": "xdpdrv", "generic": "xdpgeneric", "offloaded": "xdpoffload", "mixed": "xdp"}[p.Mode]
	return []Finding{f.Mend("sudo ip link set %s %s off", i.NIC.Name, hook)}
}

// checkGRO spares veth, which passes a GSO batch on whole, so that GRO has nothing to merge.
func checkGRO(_ Host, i Interface) []Finding {
	if !i.NIC.NoGRO || i.NIC.Driver == "veth" {
		return nil
	}
	f := Findingf(Advice, "%s has GRO off, so the kernel takes the packets of a long message one by one", i.NIC.Name)
	return []Finding{f.Mend("sudo ethtool -K %s gro on", i.NIC.Name)}
}

func checkQueues(h Host, i Interface) (findings []Finding) {
	nic := i.NIC
	if nic.IgnoresPorts && nic.Channels.queues() > 1 {
		flow := "udp4"
		if i.ipv6() {
			flow = "udp6"
		}
		f := Findingf(Advice, "%s hashes UDP on addresses alone, so all traffic from one host lands on one queue, which only one "+
			"endpoint can have", nic.Name)
		findings = append(findings, f.Mend("sudo ethtool -N %s rx-flow-hash %s sdfn", nic.Name, flow))
	}
	if nic.full() && !h.Manager.takesOver(i) { // a node that is busy is still healthy
		f := Findingf(Advice, "xnic processes hold every queue of %s, so a further endpoint gets kernel UDP", nic.Name)
		if most := nic.mostQueues(); most > nic.Channels.queues() && !nic.seesOneQueue() {
			f = f.Mend("%s", nic.setQueues(most))
		}
		findings = append(findings, f)
	}
	return findings
}

func (n NIC) full() bool {
	p := n.Program
	return p != nil && (p.QueuesTaken >= n.Channels.queues() || p.QueuesTaken > 0 && n.seesOneQueue())
}

// seesOneQueue reports whether the attached program gets every frame on queue 0.
func (n NIC) seesOneQueue() bool { return n.Driver == "veth" && n.Program.Mode == "generic" }
