package proto

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

func TestAPeerTableAdmits(t *testing.T) {
	dialed := &remote{addr: netip.MustParseAddrPort("192.0.2.1:1"), peer: new(msg.Peer)}
	unknown := netip.MustParseAddrPort("192.0.2.2:1")
	table := newPeerTable(1)
	expect := func(what string, got, want wire.Refusal) {
		t.Helper()
		if got != want {
			t.Errorf("%s: the refusal is %v, want %v", what, got, want)
		}
	}
	table.add(dialed)
	expect("a peer too many", table.admit(unknown, false), wire.RefusedFull)
	expect("a replacement", table.admit(unknown, true), 0)
	table.remove(dialed)
	expect("a peer after another has gone", table.admit(unknown, false), 0)
	table.add(dialed)
	table.freeze()
	expect("an unknown peer of a job", table.admit(unknown, true), wire.RefusedStranger)
	expect("a peer that waits for its channel", table.admit(dialed.addr, false), 0)
}
