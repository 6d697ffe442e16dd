package bpf

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket/layers"
)

// verdictInParts is verdict for a frame whose first buffer has only its first linear bytes.
func verdictInParts(t *testing.T, p *Program, frame []byte, linear uint32) uint32 {
	t.Helper()
	context := struct{ Data, DataEnd, DataMeta, Ingress, Queue, Egress uint32 }{DataEnd: linear}
	result, err := p.objects.XnicSteer.Run(&ebpf.RunOptions{Data: frame, Context: context})
	if err != nil {
		t.Skipf("before Linux 6.18 a test cannot choose the length of the first buffer: %v", err)
	}
	return result
}

func TestHeadersOutsideTheFirstBuffer(t *testing.T) {
	const ethernet = 14 // the least that the kernel lets a test put there
	plain6 := overIPv6(func(*packet, *layers.IPv6) {})
	h := newHost(t)
	socket := h.steer(t, UDP(ours), 0)
	if got := verdictInParts(t, h.program, craft(t, unchanged), ethernet); got != pass {
		t.Errorf("a target that takes no fragments has the verdict %d", got)
	}
	for name, test := range map[string]struct {
		flow  Flow
		frame []byte
		want  uint32
	}{
		"plain":       {UDP(ours), craft(t, unchanged), redirect},
		"padded":      {UDP(ours), craft(t, withPayload(1)), redirect},
		"longest":     {UDP(ours), craft(t, withPayload(maxFrame-42)), redirect},
		"tagged IPv6": {UDP(ours6), craft(t, func(p *packet) { plain6(p); tagged(7)(p) }), redirect},
		"too long":    {UDP(ours), craft(t, withPayload(maxFrame-41)), pass},
		"cut short":   {UDP(ours), craft(t, unchanged)[:100], pass},
		"no payload":  {UDP(ours), craft(t, unchanged)[:42], pass},
		"other port":  {UDP(ours), craft(t, func(p *packet) { p.udp.DstPort++ }), pass},
		"via kernel":  {UDP(ours), craft(t, func(p *packet) { p.payload[0] = ViaKernel }), pass},
	} {
		if err := h.program.Steer(test.flow, Target{FD: socket.FD(), MaxFrame: maxFrame, VLAN: 7, Fragments: TakeFragments}); err != nil {
			t.Fatal(err)
		}
		for _, linear := range []uint32{ethernet, 30, 41} {
			if got := verdictInParts(t, h.program, test.frame, linear); got != test.want {
				t.Errorf("%s with %d bytes in the first buffer: the verdict is %d, want %d", name, linear, got, test.want)
			}
		}
	}
}

func TestFragmentsCanBeDropped(t *testing.T) {
	const linear = 64
	others := craft(t, func(p *packet) { p.udp.DstPort++ })
	h := newHost(t)
	socket := h.steer(t, UDP(ours), 0)
	if err := h.program.Steer(UDP(ours), Target{FD: socket.FD(), MaxFrame: maxFrame, Fragments: DropFragments}); err != nil {
		t.Fatal(err)
	}
	for name, frame := range map[string][]byte{"ours": craft(t, unchanged), "another's": others, "no IP": make([]byte, 200)} {
		if got := verdictInParts(t, h.program, frame, linear); got != drop {
			t.Errorf("%s: the verdict is %d, want %d", name, got, drop)
		}
	}
	if got := verdict(t, h.program, others); got != pass {
		t.Errorf("a frame in one buffer has the verdict %d", got)
	}

	// As after kill -9, nobody calls Unsteer.
	socket.Close()
	if got := verdictInParts(t, h.program, others, linear); got != pass {
		t.Errorf("once the socket has gone, the verdict is %d", got)
	}
}

func TestAZeroCopyQueueOnAJumboNetwork(t *testing.T) {
	const linear = 3456 // what Intel's drivers use of a buffer when they chain them
	h := newHost(t)
	socket := h.steer(t, UDP(ours), 0)
	quota, err := h.program.Quota(0)
	if err != nil {
		t.Fatal(err)
	}
	defer quota.Close()
	quota.Renew(room(2))
	if err := h.program.Steer(UDP(ours), Target{FD: socket.FD(), MaxFrame: maxFrame, ZeroCopy: true}); err != nil {
		t.Fatal(err)
	}
	others := craft(t, func(p *packet) { withPayload(8972)(p); p.udp.DstPort++ })
	for name, frame := range map[string][]byte{"ours": craft(t, withPayload(8972)), "another's": others} {
		if got := verdictInParts(t, h.program, frame, linear); got != pass {
			t.Errorf("%s: the verdict on a jumbo frame is %d, want %d", name, got, pass)
		}
	}
	if got := verdict(t, h.program, craft(t, unchanged)); got != redirect {
		t.Errorf("a frame in one buffer has the verdict %d", got)
	}
}
