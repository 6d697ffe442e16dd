package xdpdev

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/xnic-net/xnic/device"
)

var srcMAC, dstMAC = [6]byte{2, 0, 0, 0, 0, 1}, [6]byte{2, 0, 0, 0, 0, 2}

func build(src, dst netip.AddrPort, payload []byte) []byte {
	h := newHeader(srcMAC, dstMAC, src, dst)
	frame := append(make([]byte, headerLen), payload...)
	h.write(frame, len(payload))
	return frame
}

func TestHeaderMatchesGopacket(t *testing.T) {
	addrs := rapid.Custom(func(t *rapid.T) netip.AddrPort {
		ip := rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "ip")
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(ip)), rapid.Uint16().Draw(t, "port"))
	})
	rapid.Check(t, func(t *rapid.T) {
		src, dst := addrs.Draw(t, "src"), addrs.Draw(t, "dst")
		payload := bytes.Repeat([]byte{0xa5}, rapid.IntRange(0, maxFrame-headerLen).Draw(t, "size"))
		buffer := gopacket.NewSerializeBuffer()
		udp := &layers.UDP{SrcPort: layers.UDPPort(src.Port()), DstPort: layers.UDPPort(dst.Port())}
		if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, udp, gopacket.Payload(payload)); err != nil {
			t.Fatal(err)
		}
		err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true},
			&layers.Ethernet{SrcMAC: srcMAC[:], DstMAC: dstMAC[:], EthernetType: layers.EthernetTypeIPv4},
			&layers.IPv4{Version: 4, TTL: 64, Flags: layers.IPv4DontFragment, Protocol: layers.IPProtocolUDP, SrcIP: src.Addr().AsSlice(), DstIP: dst.Addr().AsSlice()},
			gopacket.Payload(bytes.Clone(buffer.Bytes())))
		padded := buffer.Bytes()
		if got := build(src, dst, payload); err != nil || !bytes.HasPrefix(padded, got) {
			t.Fatalf("our header is %x, gopacket's %x (%v)", got[:headerLen], padded[:headerLen], err)
		}
		var d device.Datagram
		if !parse(padded, &d) || d.Peer != src || !bytes.Equal(d.Payload, payload) {
			t.Fatalf("parsed %d bytes from %v", len(d.Payload), d.Peer)
		}
	})
}

func FuzzParse(f *testing.F) {
	addr := netip.MustParseAddrPort("192.0.2.1:7400")
	good := build(addr, addr, []byte("payload"))
	f.Add(good)
	f.Add(good[:len(good)-1])
	f.Add(good[:headerLen-1])
	f.Add(append(bytes.Clone(good), 0, 0, 0))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var d device.Datagram
		if !parse(frame, &d) {
			return
		}
		var ip layers.IPv4
		var udp layers.UDP
		if ip.DecodeFromBytes(frame[atIP:], gopacket.NilDecodeFeedback) != nil || udp.DecodeFromBytes(ip.Payload, gopacket.NilDecodeFeedback) != nil {
			t.Fatalf("accepted %x, which gopacket rejects", frame)
		}
		if !bytes.Equal(d.Payload, udp.Payload) || !bytes.Equal(d.Peer.Addr().AsSlice(), ip.SrcIP) || d.Peer.Port() != uint16(udp.SrcPort) {
			t.Fatalf("got %x from %v, but gopacket %x from %v:%d", d.Payload, d.Peer, udp.Payload, ip.SrcIP, udp.SrcPort)
		}
	})
}
