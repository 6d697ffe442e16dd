package proto

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/stream"
)

func TestADialThatANewKeyHasOvertakenLeavesTheNewChannelAlone(t *testing.T) {
	stack := newStack(t)
	var local, manager heldDialer
	stack.Local = &local
	stack.Manager = &manager
	connect := func() *msg.Op {
		peer, _ := stack.Peer(netip.MustParseAddrPort("192.0.2.1:2"))
		return stack.Messages.Ping(peer)
	}

	early := connect()
	if err := stack.SetKeys([]link.Key{{1}, {}}); err != nil {
		t.Fatal(err)
	}
	late := connect()
	local.dials[1].Down(stream.ErrDeclined)
	local.dials[0].Down(stream.ErrDeclined)

	if len(manager.dials) != 1 || late.Done() {
		t.Errorf("the manager has %d dials, want only the later one", len(manager.dials))
	}
	if !early.Done() {
		t.Fatal("the earlier dial goes on")
	}
	if _, err := early.Result(); !errors.Is(err, errKnown) {
		t.Errorf("the earlier dial has the result %v, want %v", err, errKnown)
	}
}
