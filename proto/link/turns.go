package link

import "github.com/xnic-net/xnic/proto/wire"

// bulkWeight is how many packets the bulk lane may send for each of the ordered lane, while both have data.
// Long messages hold most of the bytes of mixed traffic, so with equal shares all the waiting falls to them.
const bulkWeight = 2

// laneTurns shares a connection between its lanes, by deficit round robin. It counts packets and not
// runs, since the lane that comes first after an ACK would otherwise take nearly all of a full window.
type laneTurns struct {
	owed int // the packets that the bulk lane may send before the ordered lane's next turn; negative if it is ahead
}

func (t *laneTurns) bulkIsOwed() bool { return t.owed > 0 }

// onSent counts a run. bulkWaits says that the bulk lane has more to send.
func (t *laneTurns) onSent(lane wire.Lane, packets int, bulkWaits bool) {
	switch {
	case !bulkWaits:
		t.owed = 0
	case lane == wire.Bulk:
		t.owed = max(t.owed-packets, -Batch)
	default:
		t.owed = min(t.owed+bulkWeight*packets, bulkWeight*Batch)
	}
}
