package link

import (
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

// Each ACK frees room for two runs, of which the first takes nearly all.
func TestLanesShareAFullWindowByTheirWeights(t *testing.T) {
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
	ratio := float64(sent[wire.Bulk]) / float64(sent[wire.Ordered])
	if ratio < 0.9*bulkWeight || ratio > 1.1*bulkWeight {
		t.Errorf("the bulk lane sent %.2f packets for each of the ordered lane, want about %d", ratio, bulkWeight)
	}
}

func TestAnIdleBulkLaneSavesUpNoTurns(t *testing.T) {
	var turns laneTurns
	turns.onSent(wire.Ordered, Batch, false)
	if turns.bulkIsOwed() {
		t.Error("a short message would wait for turns that the bulk lane had no use for")
	}
}
