package hwtest

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// awaitMessage blocks in Recv for an empty message from a peer.
var awaitMessage = newRole("awaitMessage", func(a *agent, peer int) (xnic.Status, error) {
	return a.Recv(a.ctx, peer, xnic.AnyTag, nil)
})

// wantNoProgram allows for a program that is kept, as it may be on the user's machines.
func (p *process) wantNoProgram() {
	p.t.Helper()
	if mode := attachedMode.must(p, p.host.addr.Addr()); mode != "" && !isKept.must(p, p.host.addr) {
		p.t.Fatalf("a program is still attached in %s mode", mode)
	}
}

func TestKillLeavesNothingBehind(t *testing.T) {
	for _, attach := range attachModes() {
		t.Run(string(attach), func(t *testing.T) {
			s := settings{Device: xnic.DeviceXDP, Attach: attach}
			survivor, victim := pair(t, s, s)
			exchange(survivor, victim, mixedSizes(survivor), 1)
			successor := victim.host.spawn(t)
			oldNumber := survivor.peer
			if mode := attachedMode.must(successor, victim.host.addr.Addr()); mode != victim.info.Attach {
				t.Fatalf("before the kill the program is attached as %q", mode)
			}
			blocked := awaitMessage.start(survivor.process, survivor.peer)
			victim.kill()
			successor.wantNoProgram()

			restarted := successor.open(s)
			join(survivor, restarted)
			if survivor.peer == oldNumber {
				t.Errorf("the new process has the old one's number, %d", oldNumber)
			}
			wantError(t, errorOf(blocked()), xnic.ErrPeerLost, victim.info.Addr)
			exchange(survivor, restarted, mixedSizes(survivor), 1)
			restarted.wantCarriedBy(xnic.DeviceXDP)
		})
	}
}

func TestReopenAtOnce(t *testing.T) {
	a, b := pair(t, overXDP, overXDP)
	for range 5 {
		closeEndpoint.must(a.process, none{})
		a.wantNoProgram()
		a = a.open(overXDP)
		join(a, b)
		exchange(a, b, mixedSizes(a), 1)
		a.wantCarriedBy(xnic.DeviceXDP)
	}
}

// Each cause is named, which a plain timeout could not do.
func TestNobodyAtTheAddress(t *testing.T) {
	for _, s := range []settings{overXDP, overUDP} {
		t.Run(string(s.Device), func(t *testing.T) {
			t.Parallel() // the kernel takes three seconds to give up on ARP
			_, hosts := labHosts(t, lab.Config{})
			a := hosts[0].spawn(t).open(s)
			vacant := hosts[1].addr
			wantError(t, errorOf(connect.try(a.process, vacant.String())), xnic.ErrRefused, "nobody listens")

			noHost := netip.AddrPortFrom(vacant.Addr().Next(), labPort).String()
			wantError(t, errorOf(connect.try(a.process, noHost)), xnic.ErrPeerLost, noHost, "unreachable")
			const noRoute = "192.0.2.1:7400"
			wantError(t, errorOf(connect.try(a.process, noRoute)), xnic.ErrPeerLost, noRoute, "unreachable")
		})
	}
}
