package node

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/proto/stream"
)

func TestHostsThatDoNotAnswerLeaveTheOthersAWayToSend(t *testing.T) {
	var c Client
	id := stream.ID{Host: netip.MustParseAddr("192.0.2.1")}
	for _, share := range []int{16, 8, 4, 2, 1, 1} {
		held := 0
		for c.BlockRoom(id) == stream.RoomNow {
			c.lentFor[c.lent.Take()] = id.Host
			held++
		}
		if held != share || c.BlockRoom(id) != stream.RoomLater {
			t.Errorf("%v has got %d slots, want %d", id.Host, held, share)
		}
		id.Host = id.Host.Next()
	}
	if c.BlockRoom(id) != stream.RoomNone {
		t.Error("a host waits for the slots of others")
	}
}
