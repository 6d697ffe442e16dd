package proto

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

func TestADialLeavesASilentMemberOfASharedAddress(t *testing.T) {
	const shared, member = 7400, 7401
	stack := newStack(t)
	var manager heldDialer
	stack.Manager = &manager
	peer, _ := stack.Peer(netip.AddrPortFrom(netip.MustParseAddr("192.0.2.2"), shared))
	ping := stack.Messages.Ping(peer)

	var now time.Duration
	for ; !ping.Done() && now < 2*testTimeout; now += attemptTick {
		if last := len(manager.dials) - 1; manager.ports[last] == shared {
			manager.dials[last].Down(link.Member{Port: member})
		}
		stack.Tick(now)
	}

	// The silences end after 250 and 750 ms.
	if want := slices.Repeat([]uint16{shared, member}, 3); !slices.Equal(manager.ports, want) {
		t.Errorf("the dials went to %v, want %v", manager.ports, want)
	}
	_, err := ping.Result()
	if !errors.Is(err, msg.ErrPeerLost) || !strings.Contains(err.Error(), "port 7401") || now > testTimeout+attemptTick {
		t.Errorf("after %v the result is %v, want one that names the member's port after %v", now, err, testTimeout)
	}
}
