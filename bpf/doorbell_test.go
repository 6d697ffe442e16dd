package bpf

import (
	"testing"

	"github.com/gopacket/gopacket/layers"
)

func viaKernel(p *packet) { p.payload[0] = ViaKernel }

func (h *host) doorbell(t *testing.T, flow Flow) *Doorbell {
	t.Helper()
	doorbell, err := h.program.Doorbell(flow)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { doorbell.Close() })
	return doorbell
}

func TestTheDoorbellRingsForOurMarkedDatagrams(t *testing.T) {
	h := newHost(t)
	h.steer(t, UDP(ours), 0)
	doorbell := h.doorbell(t, UDP(ours))
	for _, test := range []struct {
		name   string
		change func(*packet)
		rings  bool
	}{
		{"marked", viaKernel, true},
		{"plain", unchanged, false},
		{"merged", func(p *packet) { withPayload(3000)(p); viaKernel(p) }, true},
		{"another port with the same doorbell", func(p *packet) { viaKernel(p); p.udp.DstPort += doorbellCount }, false},
		{"another address", func(p *packet) { viaKernel(p); p.ip.DstIP[3]++ }, false},
	} {
		verdict(t, h.program, craft(t, test.change))
		if doorbell.Ringing() != test.rings {
			t.Errorf("%s: the doorbell rings: %v", test.name, doorbell.Ringing())
		}
		doorbell.Answer()
	}
}

func TestTheDoorbellRingsForIPv6(t *testing.T) {
	h := newHost(t)
	h.steer(t, UDP(ours6), 0)
	doorbell := h.doorbell(t, UDP(ours6))
	verdict(t, h.program, craft(t, overIPv6(func(p *packet, _ *layers.IPv6) { viaKernel(p) })))
	if later := h.doorbell(t, UDP(ours6)); !doorbell.Ringing() || later.Ringing() {
		t.Errorf("the doorbell rings: %v; one mapped afterwards: %v", doorbell.Ringing(), later.Ringing())
	}
}
