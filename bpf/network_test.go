package bpf

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

var ours6 = netip.MustParseAddrPort("[2001:db8::1]:7400")

func tagged(id uint16) func(*packet) {
	return func(p *packet) {
		tag := &layers.Dot1Q{Priority: 5, VLANIdentifier: id, Type: p.eth.EthernetType}
		p.eth.EthernetType = layers.EthernetTypeDot1Q
		p.layers = slices.Insert(p.layers, 1, gopacket.SerializableLayer(tag))
	}
}

func overIPv6(change func(*packet, *layers.IPv6)) func(*packet) {
	return func(p *packet) {
		ip := &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolUDP, SrcIP: net.ParseIP("2001:db8::2"), DstIP: ours6.Addr().AsSlice()}
		p.eth.EthernetType = layers.EthernetTypeIPv6
		p.layers[1] = ip
		change(p, ip)
	}
}

func TestIPv6(t *testing.T) {
	h := newHost(t)
	h.steer(t, UDP(ours6), 0)
	for name, change := range map[string]func(*packet, *layers.IPv6){
		"fragment":     func(_ *packet, ip *layers.IPv6) { ip.NextHeader = layers.IPProtocolIPv6Fragment },
		"ICMP":         func(_ *packet, ip *layers.IPv6) { ip.NextHeader = layers.IPProtocolICMPv6 },
		"version 4":    func(_ *packet, ip *layers.IPv6) { ip.Version = 4 },
		"other prefix": func(_ *packet, ip *layers.IPv6) { ip.DstIP[0]++ },
		"other subnet": func(_ *packet, ip *layers.IPv6) { ip.DstIP[7]++ },
		"other host":   func(_ *packet, ip *layers.IPv6) { ip.DstIP[15]++ },
		"other port":   func(p *packet, _ *layers.IPv6) { p.udp.DstPort++ },
		"empty":        func(p *packet, _ *layers.IPv6) { p.payload = nil },
		"via kernel":   func(p *packet, _ *layers.IPv6) { p.payload[0] = ViaKernel },
	} {
		if got := verdict(t, h.program, craft(t, overIPv6(change))); got != pass {
			t.Errorf("%s: the verdict is %d", name, got)
		}
	}
	whole := craft(t, overIPv6(func(*packet, *layers.IPv6) {}))
	for n := 54; n <= len(whole); n++ { // the kernel runs no test on less than the IP header
		if got := verdict(t, h.program, whole[:n]); (got == redirect) != (n == len(whole)) {
			t.Errorf("%d bytes of %d: the verdict is %d", n, len(whole), got)
		}
	}
	wantCounters(t, h.program, UDP(ours6), Counters{Redirected: 1})
}

func TestOnlyOurVLANAndMAC(t *testing.T) {
	h := newHost(t)
	socket := h.steer(t, EtherType(0x88b5), 0)
	if err := h.program.Steer(UDP(ours), Target{FD: socket.FD(), MaxFrame: maxFrame, VLAN: 7, MAC: newPacket().eth.DstMAC}); err != nil {
		t.Fatal(err)
	}
	tests := map[string]struct {
		change func(*packet)
		want   uint32
	}{
		"our tag":       {tagged(7), redirect},
		"stripped tag":  {unchanged, redirect},
		"priority only": {tagged(0), redirect},
		"other tag":     {tagged(8), pass},
		"two tags":      {func(p *packet) { tagged(7)(p); tagged(7)(p) }, pass},
		"other MAC":     {func(p *packet) { p.eth.DstMAC = net.HardwareAddr{2, 0, 0, 0, 0, 2} }, pass},
	}
	for name, test := range tests {
		if got := verdict(t, h.program, craft(t, test.change)); got != test.want {
			t.Errorf("%s: the verdict is %d, want %d", name, got, test.want)
		}
	}
	if err := h.program.Unsteer(0); err != nil {
		t.Fatal(err)
	}
	for _, test := range tests {
		verdict(t, h.program, craft(t, test.change))
	}
	wantCounters(t, h.program, UDP(ours), Counters{Missed: 3})
}

func TestTheProgramWithoutFragmentsUsesTheSameMaps(t *testing.T) {
	h := newHost(t)
	h.steer(t, UDP(ours), 0)
	plain, err := h.program.loadWithoutFragments()
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	if got, err := plain.Run(&ebpf.RunOptions{Data: craft(t, unchanged)}); err != nil || got != redirect {
		t.Errorf("the verdict is %d, %v", got, err)
	}
	wantCounters(t, h.program, UDP(ours), Counters{Redirected: 1})
}

func TestATargetTakesSeveralAddresses(t *testing.T) {
	h := newHost(t)
	if h.program.SetFlows(0, UDP(ours)) == nil {
		t.Error("a queue with no target took a flow")
	}
	h.steer(t, UDP(ours), 0)
	all := []Flow{UDP(ours)}
	for next := ours.Addr().Next(); len(all) < MaxFlows-1; next = next.Next() {
		all = append(all, UDP(netip.AddrPortFrom(next, ours.Port())))
	}
	all = append(all, UDP(ours6))
	want := func(flows []Flow, wantV4, wantV6 uint32) {
		t.Helper()
		if err := h.program.SetFlows(0, flows...); err != nil {
			t.Fatal(err)
		}
		v4 := verdict(t, h.program, craft(t, func(*packet) {}))
		v6 := verdict(t, h.program, craft(t, overIPv6(func(*packet, *layers.IPv6) {})))
		if v4 != wantV4 || v6 != wantV6 {
			t.Errorf("with %d flows the verdicts are %d and %d, want %d and %d", len(flows), v4, v6, wantV4, wantV6)
		}
	}
	want(all, redirect, redirect)
	want(all[:MaxFlows-1], redirect, pass)
	want(all[MaxFlows-1:], pass, redirect)
	wantCounters(t, h.program, UDP(ours6), Counters{Redirected: 4})
	for name, flows := range map[string][]Flow{
		"no flow":   nil,
		"too many":  append(all, UDP(ours)),
		"zero flow": {{}},
		"two ports": {UDP(ours), UDP(netip.AddrPortFrom(ours.Addr(), ours.Port()+1))},
	} {
		if h.program.SetFlows(0, flows...) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
