package portdev

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scriptedPort receives what the test puts in, and keeps what is sent.
type scriptedPort struct {
	in, out   [][]byte
	room      [1514]byte
	offloaded int
}

func (p *scriptedPort) Receive() (frames [][]byte) {
	frames = p.in
	p.in = nil
	return frames
}
func (p *scriptedPort) Keep(int) uintptr        { return 0 }
func (p *scriptedPort) Release(uintptr)         {}
func (p *scriptedPort) FrameAt(int) []byte      { return p.room[:] }
func (p *scriptedPort) Flush() bool             { return false }
func (p *scriptedPort) Drops() (uint64, uint64) { return 0, 0 }
func (p *scriptedPort) Check() error            { return nil }
func (p *scriptedPort) Close() error            { return nil }

// Send completes a checksum as a card does: it sums from the UDP header on, as that stands.
func (p *scriptedPort) Send(n int, offload bool) {
	frame := slices.Clone(p.room[:n])
	p.out = append(p.out, frame)
	if !offload {
		return
	}
	p.offloaded++
	udp := frame[14+20:]
	if frame[14]>>4 == 6 {
		udp = frame[14+40:]
	}
	binary.BigEndian.PutUint16(udp[6:], gopacket.FoldChecksum(gopacket.ComputeChecksum(udp, 0)))
}

// A rig is a device on a scripted port, and a peer that the test plays.
type rig struct {
	*Device
	wire  *scriptedPort
	peer  packet.Host
	to    netip.AddrPort
	clock time.Duration
}

var subnets = map[string]string{"IPv4": "192.0.2.", "IPv6": "2001:db8::"}

func newRig(t testing.TB, subnet string, offload bool) *rig {
	r := &rig{wire: &scriptedPort{}, peer: packet.Host{MAC: packet.MAC{2, 5: 2}, Addr: netip.MustParseAddr(subnet + "2")}}
	r.to = netip.AddrPortFrom(r.peer.Addr, 7400)
	var err error
	r.Device, err = Open(r.wire, Config{Addr: netip.AddrPortFrom(netip.MustParseAddr(subnet+"1"), 7400), MAC: packet.MAC{2, 5: 1}, MTU: 1500, Offload: offload})
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	r.pass(0)
	return r
}

func eachFamily(t *testing.T, offload bool, test func(*testing.T, *rig)) {
	for family, subnet := range subnets {
		t.Run(family, func(t *testing.T) { test(t, newRig(t, subnet, offload)) })
	}
}

// pass lets time pass and frames arrive.
func (r *rig) pass(span time.Duration, frames ...[]byte) []device.Datagram {
	r.clock += span
	r.wire.in = frames
	return r.Receive(r.clock)
}

func (r *rig) answer() { r.pass(0, packet.AppendAdvertisement(nil, r.peer, r.self)) }

func (r *rig) last() []byte { return r.wire.out[len(r.wire.out)-1] }

func (r *rig) hasJustAsked() bool {
	return bytes.Equal(r.last(), packet.AppendSolicitation(nil, r.self, r.peer.Addr))
}

func send(path device.Path, payload string) {
	frames := make([][]byte, 1)
	path.Reserve(frames, len(payload))
	copy(frames[0], payload)
	path.Commit(frames)
}

func datagram(from, to packet.Host, port uint16) []byte {
	const payload = "Hello"
	h := packet.NewHeader(from.MAC, to.MAC, 0, netip.AddrPortFrom(from.Addr, 7400), netip.AddrPortFrom(to.Addr, port), 0)
	frame := append(make([]byte, h.Len), payload...)
	h.Write(frame, len(payload))
	return frame
}

func TestChecksumOffload(t *testing.T) {
	eachFamily(t, true, func(t *testing.T, r *rig) {
		r.SendTo(r.to, netip.Addr{}, nil)
		r.answer()
		sizes := []int{0, 1, 18, 333, r.Info().MaxPayload}
		for _, size := range sizes {
			payload := bytes.Repeat([]byte{byte(size)}, size)
			r.SendTo(r.to, netip.Addr{}, payload)
			p := gopacket.NewPacket(r.last(), layers.LayerTypeEthernet, gopacket.Default)
			udp := p.Layer(layers.LayerTypeUDP).(*layers.UDP)
			check(t, udp.SetNetworkLayerForChecksum(p.NetworkLayer()))
			if err, wrong := p.VerifyChecksums(); err != nil || len(wrong) > 0 || udp.Checksum == 0 || !bytes.Equal(udp.Payload, payload) {
				t.Errorf("%d bytes went as %v: %v, %v", size, p, err, wrong)
			}
		}
		if r.wire.offloaded != len(sizes) {
			t.Errorf("the port completed %d checksums of %d", r.wire.offloaded, len(sizes))
		}
	})
}

func TestAddressThatNobodyHas(t *testing.T) {
	eachFamily(t, false, func(t *testing.T, r *rig) {
		r.SendTo(r.to, netip.Addr{}, []byte("Anyone?"))
		var got []device.Datagram
		for len(got) == 0 && r.clock < 3*time.Second {
			got = r.pass(time.Millisecond)
		}
		if len(got) != 1 || got[0].ICMP != device.Unreachable || got[0].Peer != r.to || string(got[0].Payload) != "Anyone?" || r.clock < 2*time.Second {
			t.Errorf("after %v came %+v", r.clock, got)
		}
		if len(r.neighbours.known) > 0 || r.neighbours.pending > 0 {
			t.Errorf("%d neighbours and %d frames are left", len(r.neighbours.known), r.neighbours.pending)
		}
	})
}

func TestNextHopChangesItsMAC(t *testing.T) {
	for name, notice := range map[string]func(*rig, device.Path){
		"suspected": func(_ *rig, path device.Path) { path.Suspect() },
		"handshake": func(r *rig, _ device.Path) { r.pass(2 * reachableTime); r.SendTo(r.to, netip.Addr{}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			eachFamily(t, false, func(t *testing.T, r *rig) {
				path := r.OpenPath(device.PathOptions{To: r.to})
				for range 2 {
					send(path, "")
					r.answer()
				}
				notice(r, path)
				if !r.hasJustAsked() {
					t.Fatalf("the device has not asked again, but sent %x", r.last())
				}
				r.peer.MAC[4]++
				r.answer()
				send(path, "")
				if packet.MAC(r.last()) != r.peer.MAC {
					t.Errorf("a frame went to %x", r.last()[:6])
				}
			})
		})
	}
}

func TestAnExtraPortHearsOfAClosedPort(t *testing.T) {
	eachFamily(t, false, func(t *testing.T, r *rig) {
		path := r.OpenPath(device.PathOptions{To: r.to, SourcePort: 1})
		send(path, "Hello")
		r.answer()
		var ip packet.IP
		ip.Parse(r.last())
		if got := r.pass(0, ip.AppendPortClosed(nil, r.peer)); len(got) != 1 || got[0].ICMP != device.PortClosed || got[0].Peer != r.to {
			t.Errorf("got %+v", got)
		}
	})
}

func TestPeerOfTheOtherFamily(t *testing.T) {
	r := newRig(t, subnets["IPv4"], false)
	before := len(r.wire.out)
	r.SendTo(netip.MustParseAddrPort("[2001:db8::2]:7400"), netip.Addr{}, nil)
	if s := r.Stats(); s.SendDropped != 1 || len(r.wire.out) != before {
		t.Errorf("want it dropped: %+v", s)
	}
}

func TestAnswersAreRateLimited(t *testing.T) {
	eachFamily(t, false, func(t *testing.T, r *rig) {
		before := len(r.wire.out)
		r.pass(0, slices.Repeat([][]byte{datagram(r.peer, r.self, 9)}, 3*answersPerTick)...)
		if answers := len(r.wire.out) - before; answers != answersPerTick {
			t.Errorf("%d answers went", answers)
		}
	})
}

// FuzzReceive reaches every parser of package packet that a bare port uses.
func FuzzReceive(f *testing.F) {
	for _, subnet := range subnets {
		r := newRig(f, subnet, false)
		var ours packet.IP
		ours.Parse(datagram(r.self, r.peer, 9))
		for _, frame := range [][]byte{
			datagram(r.peer, r.self, 7400), datagram(r.peer, r.self, 9), ours.AppendPortClosed(nil, r.peer),
			packet.AppendSolicitation(nil, r.peer, r.self.Addr), packet.AppendAdvertisement(nil, r.peer, r.self),
		} {
			f.Add(frame)
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		for _, subnet := range subnets {
			r := newRig(t, subnet, false)
			r.SendTo(r.to, netip.Addr{}, nil)
			for _, d := range r.pass(0, frame, withChecksums(frame)) {
				if len(d.Payload) > len(frame) || !d.Peer.IsValid() {
					t.Errorf("got %+v", d)
				}
			}
			for _, sent := range r.wire.out {
				if _, isARP := packet.ParseARP(sent); !isARP && !new(packet.IP).Parse(sent) {
					t.Errorf("sent %x", sent)
				}
			}
		}
	})
}

// withChecksums mends those of IPv4 and ICMP, which would stop nearly every mutation.
func withChecksums(frame []byte) []byte {
	frame = slices.Clone(frame)
	mend := func(b []byte, at int, sum uint32) {
		clear(b[at : at+2])
		binary.BigEndian.PutUint16(b[at:], gopacket.FoldChecksum(gopacket.ComputeChecksum(b, sum)))
	}
	switch ip := frame[min(14, len(frame)):]; {
	case len(ip) >= 28 && ip[0]>>4 == 4:
		mend(ip[:20], 10, 0)
		mend(ip[20:], 2, 0)
	case len(ip) >= 48:
		mend(ip[40:], 2, gopacket.ComputeChecksum(ip[8:40], uint32(len(ip)-40+58)))
	}
	return frame
}
