package bpf

import (
	"net"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// The verdicts of an XDP program.
const (
	drop     = 1
	pass     = 2
	redirect = 4
)

const maxFrame = 1514

var ours = netip.MustParseAddrPort("192.0.2.1:7400")

// A packet is a frame in the making. As newPacket returns it, it is ours.
type packet struct {
	eth     layers.Ethernet
	ip      layers.IPv4
	udp     layers.UDP
	payload gopacket.Payload
	layers  []gopacket.SerializableLayer
}

func newPacket() *packet {
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 1}
	p := &packet{
		eth: layers.Ethernet{SrcMAC: mac, DstMAC: mac, EthernetType: layers.EthernetTypeIPv4},
		ip:  layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: net.IP{192, 0, 2, 2}, DstIP: ours.Addr().AsSlice()},
		udp: layers.UDP{SrcPort: 9, DstPort: layers.UDPPort(ours.Port())},

		payload: make([]byte, 100),
	}
	p.layers = []gopacket.SerializableLayer{&p.eth, &p.ip, &p.udp, &p.payload}
	return p
}

func craft(t *testing.T, change func(*packet)) []byte {
	t.Helper()
	p := newPacket()
	change(p)
	buffer := gopacket.NewSerializeBuffer()
	if err := p.udp.SetNetworkLayerForChecksum(&p.ip); err != nil {
		t.Fatal(err)
	}
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, p.layers...); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

func unchanged(*packet) {}

func withPayload(n int) func(*packet) { return func(p *packet) { p.payload = make([]byte, n) } }

// verdict runs the program on a frame as if it had come on queue 0.
func verdict(t *testing.T, p *Program, frame []byte) uint32 {
	t.Helper()
	result, err := p.objects.XnicSteer.Run(&ebpf.RunOptions{Data: frame})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantCounters(t *testing.T, p *Program, flow Flow, want Counters) {
	t.Helper()
	if got, err := p.Counters(flow); err != nil || got.Redirected != want.Redirected || got.Missed != want.Missed {
		t.Errorf("%d were redirected and %d missed, %v; want %+v", got.Redirected, got.Missed, err, want)
	}
}

func TestOursIsRedirected(t *testing.T) {
	h := newHost(t)
	h.steer(t, UDP(ours), 0)
	changes := map[string]func(*packet){
		"plain":           unchanged,
		"padded":          withPayload(1),
		"longest":         withPayload(maxFrame - 42),
		"don't fragment":  func(p *packet) { p.ip.Flags = layers.IPv4DontFragment },
		"congestion mark": func(p *packet) { p.ip.TOS = 3 },
		"all other bits":  func(p *packet) { p.payload[0] = ^byte(ViaKernel) },
	}
	for name, change := range changes {
		if got := verdict(t, h.program, craft(t, change)); got != redirect {
			t.Errorf("%s: the verdict is %d", name, got)
		}
	}
	wantCounters(t, h.program, UDP(ours), Counters{Redirected: uint64(len(changes))})
}

func TestOtherTrafficPasses(t *testing.T) {
	h := newHost(t)
	h.steer(t, UDP(ours), 0)
	for name, change := range map[string]func(*packet){
		"ARP": func(p *packet) {
			p.eth.EthernetType = layers.EthernetTypeARP
			p.layers = append(p.layers[:1], &layers.ARP{
				AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
				SourceHwAddress: p.eth.SrcMAC, SourceProtAddress: p.ip.SrcIP, DstHwAddress: p.eth.DstMAC, DstProtAddress: p.ip.DstIP,
			})
		},
		// These keep the bytes of our UDP header, so that only the protocol tells them apart.
		"ICMP":           func(p *packet) { p.ip.Protocol = layers.IPProtocolICMPv4 },
		"TCP":            func(p *packet) { p.ip.Protocol = layers.IPProtocolTCP },
		"IPv6":           func(p *packet) { p.eth.EthernetType = layers.EthernetTypeIPv6 },
		"VLAN":           tagged(7),
		"EtherType 0":    func(p *packet) { p.eth.EthernetType = 0 },
		"IP version 5":   func(p *packet) { p.ip.Version = 5 },
		"first fragment": func(p *packet) { p.ip.Flags = layers.IPv4MoreFragments },
		"last fragment":  func(p *packet) { p.ip.FragOffset = 185 },
		"IP options": func(p *packet) {
			p.ip.Options = []layers.IPv4Option{{OptionType: 148, OptionLength: 4, OptionData: []byte{0, 0}}}
		},
		"other port":      func(p *packet) { p.udp.DstPort++ },
		"from our port":   func(p *packet) { p.udp.SrcPort, p.udp.DstPort = p.udp.DstPort, p.udp.SrcPort },
		"other address":   func(p *packet) { p.ip.DstIP[3] = 3 },
		"empty":           withPayload(0),
		"via kernel":      func(p *packet) { p.payload[0] = ViaKernel },
		"merged by GRO":   withPayload(maxFrame - 41),
		"several buffers": withPayload(8972),
	} {
		if got := verdict(t, h.program, craft(t, change)); got != pass {
			t.Errorf("%s: the verdict is %d", name, got)
		}
	}
	verdict(t, h.program, craft(t, unchanged))
	wantCounters(t, h.program, UDP(ours), Counters{Redirected: 1})
}

func TestMalformedFramesPass(t *testing.T) {
	const atTTL, atUDPLen = 22, 39
	h := newHost(t)
	h.steer(t, UDP(ours), 0)
	whole := craft(t, unchanged)
	for n := 14; n < len(whole); n++ {
		if got := verdict(t, h.program, whole[:n]); got != pass {
			t.Errorf("cut to %d bytes: the verdict is %d", n, got)
		}
	}
	for name, damage := range map[string]func([]byte) []byte{
		"trailing bytes":   func(f []byte) []byte { return append(f, 0) },
		"bad IP checksum":  func(f []byte) []byte { f[atTTL]++; return f },
		"UDP length short": func(f []byte) []byte { f[atUDPLen]--; return f[:len(f)-1] },
		"UDP length long":  func(f []byte) []byte { f[atUDPLen]++; return append(f, 0) },
	} {
		if got := verdict(t, h.program, damage(craft(t, unchanged))); got != pass {
			t.Errorf("%s: the verdict is %d", name, got)
		}
	}
	verdict(t, h.program, whole)
	wantCounters(t, h.program, UDP(ours), Counters{Redirected: 1})
}

func TestMissesAreCountedByFlow(t *testing.T) {
	h := newHost(t)
	neighbour := UDP(netip.AddrPortFrom(ours.Addr(), ours.Port()+1))
	socket := h.steer(t, UDP(ours), 0)
	h.steer(t, neighbour, 1)
	before := verdict(t, h.program, craft(t, unchanged))
	wrongQueue := verdict(t, h.program, craft(t, func(p *packet) { p.udp.DstPort++ }))
	socket.Close()
	if after := verdict(t, h.program, craft(t, unchanged)); before != redirect || wrongQueue != pass || after != pass {
		t.Errorf("the verdicts are %d with a socket, %d on the wrong queue and %d once it is closed", before, wrongQueue, after)
	}
	wantCounters(t, h.program, UDP(ours), Counters{Redirected: 1, Missed: 1})
	wantCounters(t, h.program, neighbour, Counters{Missed: 1})
}

func TestEtherTypeFlow(t *testing.T) {
	h := newHost(t)
	h.steer(t, EtherType(0x88b5), 0)
	for etherType, want := range map[layers.EthernetType]uint32{0x88b5: redirect, 0x88b6: pass, layers.EthernetTypeIPv4: pass} {
		if got := verdict(t, h.program, craft(t, func(p *packet) { p.eth.EthernetType = etherType })); got != want {
			t.Errorf("EtherType %#x: the verdict is %d, want %d", uint16(etherType), got, want)
		}
	}
}
