package packet

import (
	"bytes"
	"fmt"
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/xnic-net/xnic/device"
)

var (
	srcMAC, dstMAC = [6]byte{2, 0, 0, 0, 0, 1}, [6]byte{2, 0, 0, 0, 0, 2}
	addr4, addr6   = netip.MustParseAddrPort("192.0.2.1:7400"), netip.MustParseAddrPort("[2001:db8::1]:7400")
)

func build(vlan uint16, src, dst netip.AddrPort, class TrafficClass, payload []byte) []byte {
	h := NewHeader(srcMAC, dstMAC, vlan, src, dst, class)
	frame := append(make([]byte, HeaderLen(src.Addr(), vlan)), payload...)
	h.Write(frame, len(payload))
	return frame
}

// buildByGopacket pads a short frame.
func buildByGopacket(vlan uint16, src, dst netip.AddrPort, class TrafficClass, payload []byte) ([]byte, error) {
	ethernet := &layers.Ethernet{SrcMAC: srcMAC[:], DstMAC: dstMAC[:], EthernetType: layers.EthernetTypeIPv4}
	stack, from, to := []gopacket.SerializableLayer{ethernet}, src.Addr().AsSlice(), dst.Addr().AsSlice()
	var ip interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	} = &layers.IPv4{
		Version: 4, TOS: uint8(class), TTL: 64, Flags: layers.IPv4DontFragment, Protocol: layers.IPProtocolUDP, SrcIP: from, DstIP: to,
	}
	if src.Addr().Is6() {
		ip = &layers.IPv6{Version: 6, TrafficClass: uint8(class), HopLimit: 64, NextHeader: layers.IPProtocolUDP, SrcIP: from, DstIP: to}
		ethernet.EthernetType = layers.EthernetTypeIPv6
	}
	if vlan != 0 {
		stack = append(stack, &layers.Dot1Q{VLANIdentifier: vlan, Type: ethernet.EthernetType})
		ethernet.EthernetType = layers.EthernetTypeDot1Q
	}
	udp := &layers.UDP{SrcPort: layers.UDPPort(src.Port()), DstPort: layers.UDPPort(dst.Port())}
	if err := udp.SetNetworkLayerForChecksum(ip); err != nil {
		return nil, err
	}
	buffer := gopacket.NewSerializeBuffer()
	err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, append(stack, ip, udp, gopacket.Payload(payload))...)
	if err == nil && src.Addr().Is4() {
		be.PutUint16(buffer.Bytes()[HeaderLen(src.Addr(), vlan)-udpLen+atUDPChecksum:], 0)
	}
	return buffer.Bytes(), err
}

func TestHeaderMatchesGopacket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "address size")
		addrs := rapid.Custom(func(t *rapid.T) netip.AddrPort {
			ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "ip"))
			return netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port"))
		}).Filter(func(a netip.AddrPort) bool { return !a.Addr().Is4In6() })
		src, dst, vlan := addrs.Draw(t, "src"), addrs.Draw(t, "dst"), rapid.Uint16Range(0, 4094).Draw(t, "vlan")
		pattern := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0x5a, 0xfe, 0xff}), 1, 67).Draw(t, "pattern")
		payload := bytes.Repeat(pattern, 3000)[:rapid.IntRange(0, 3000).Draw(t, "size")]
		class := TrafficClass(rapid.Byte().Draw(t, "class"))
		padded, err := buildByGopacket(vlan, src, dst, class, payload)
		if got := build(vlan, src, dst, class, payload); err != nil || !bytes.HasPrefix(padded, got) {
			t.Fatalf("our frame starts %.70x, gopacket's %.70x (%v)", got, padded, err)
		}
		var d device.Datagram
		if !Parse(padded, &d) || d.Peer != src || d.ECN != device.ECN(class&3) || !bytes.Equal(d.Payload, payload) {
			t.Fatalf("parsed %d bytes from %v with ECN %d", len(d.Payload), d.Peer, d.ECN)
		}
		var ip IP
		if vlan == 0 && (!ip.Parse(padded) || ip.Class != class) {
			t.Fatalf("parsed the class %#x", ip.Class)
		}
	})
}

func TestChecksumOfZeroIsSentAsOnes(t *testing.T) {
	const at = atIP + ipv6Len + atUDPChecksum
	cancelling := build(0, addr6, addr6, 0, []byte{0, 0})[at:][:2]
	if got := be.Uint16(build(0, addr6, addr6, 0, cancelling)[at:]); got != 0xffff {
		t.Errorf("the checksum is %#x", got)
	}
}

func FuzzSumWords(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0xff}, 201))
	f.Add(append(bytes.Repeat([]byte{0xff}, 120), 1, 0, 0, 0, 0, 0, 0, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = data[:min(len(data), 1<<16)]
		if got, want := sumWords(data), ^gopacket.FoldChecksum(gopacket.ComputeChecksum(data, 0)); got != uint32(want) {
			t.Errorf("got %#x, want %#x", got, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, addr := range []netip.AddrPort{addr4, addr6} {
		for _, vlan := range []uint16{0, 7} {
			good := build(vlan, addr, addr, 0, []byte("payload"))
			for size := range good {
				f.Add(good[:size+1])
			}
			f.Add(append(bytes.Clone(good), 0, 0, 0))
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		var d device.Datagram
		if !Parse(frame, &d) {
			return
		}
		packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
		udp, ok := packet.TransportLayer().(*layers.UDP)
		if !ok {
			t.Fatalf("accepted %x, which gopacket rejects", frame)
		}
		src := packet.NetworkLayer().NetworkFlow().Src().Raw()
		if !bytes.Equal(d.Payload, udp.Payload) || !bytes.Equal(d.Peer.Addr().AsSlice(), src) || d.Peer.Port() != uint16(udp.SrcPort) {
			t.Fatalf("got %x from %v, but gopacket %x from %x:%d", d.Payload, d.Peer, udp.Payload, src, udp.SrcPort)
		}
	})
}

func BenchmarkHeader(b *testing.B) {
	for _, addr := range []netip.AddrPort{addr4, addr6} {
		for _, size := range []int{48, 1452} {
			b.Run(fmt.Sprint(addr.Addr(), "/", size), func(b *testing.B) {
				h, frame := NewHeader(srcMAC, dstMAC, 0, addr, addr, 0), make([]byte, maxHeaderLen+size)
				for b.Loop() {
					h.Write(frame, size)
				}
			})
		}
	}
}
