package link

import (
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

// Each ACK frees room for two runs, of which the first takes nearly all.
func TestLanesShareAFullWindowEqually(t *testing.T) {
	var turns laneTurns
	sent := map[wire.Lane]int{}
	for range 100 {
		for _, packets := range []int{30, 2} {
			lane := wire.Ordered
			if turns.bulkIsOwed() {
				lane = wire.Bulk
			}
			turns.onSent(lane, packets, true)
			sent[lane] += packets
		}
	}
	if ordered, bulk := sent[wire.Ordered], sent[wire.Bulk]; bulk < ordered*9/10 || ordered < bulk*9/10 {
		t.Errorf("the ordered lane sent %d packets and the bulk lane %d, want about as many", ordered, bulk)
	}
}

func TestAnIdleBulkLaneSavesUpNoTurns(t *testing.T) {
	var turns laneTurns
	turns.onSent(wire.Ordered, Batch, false)
	if turns.bulkIsOwed() {
		t.Error("a short message would wait for turns that the bulk lane had no use for")
	}
}
