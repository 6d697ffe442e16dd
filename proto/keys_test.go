package proto

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/stream"
)

// A heldDialer starts dials that end only when the test says so.
type heldDialer struct{ dials []channel.Handler }

func (d *heldDialer) Dial(_ netip.AddrPort, handler channel.Handler) channel.Channel {
	d.dials = append(d.dials, handler)
	return &channel.Pipe{}
}

func TestADialThatANewKeyHasOvertakenLeavesTheNewChannelAlone(t *testing.T) {
	config := link.Config{MaxPayload: 1472, Backlog: 1, MaxPeers: 2, PeerTimeout: time.Second, Random: func([]byte) {}}
	stack, err := New(netip.MustParseAddrPort("192.0.2.1:1"), nil, config, msg.DefaultLimits(), func(msg.Event) {})
	if err != nil {
		t.Fatal(err)
	}
	var local, manager heldDialer
	stack.Local = &local
	stack.Manager = &manager
	connect := func() *msg.Op {
		peer, _ := stack.Peer(netip.MustParseAddrPort("192.0.2.1:2"))
		return stack.Messages.Ping(peer)
	}

	early := connect()
	if err := stack.SetKeys([]link.Key{{1}, config.Key}); err != nil {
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
