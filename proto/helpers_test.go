package proto

import (
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

const testTimeout = time.Second

// newStack returns a stack with no device, whose key is all zeros.
func newStack(t *testing.T) *Stack {
	config := link.Config{MaxPayload: 1472, Backlog: 1, MaxPeers: 2, PeerTimeout: testTimeout, Random: func([]byte) {}}
	stack, err := New(netip.MustParseAddrPort("192.0.2.1:1"), nil, config, msg.DefaultLimits(), func(msg.Event) {})
	if err != nil {
		t.Fatal(err)
	}
	return stack
}

// A heldDialer starts dials that end only when the test says so.
type heldDialer struct {
	dials []channel.Handler
	ports []uint16
}

func (d *heldDialer) Dial(addr netip.AddrPort, handler channel.Handler) channel.Channel {
	d.dials = append(d.dials, handler)
	d.ports = append(d.ports, addr.Port())
	return &channel.Pipe{}
}
