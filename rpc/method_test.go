package rpc

import (
	"testing"

	"github.com/xnic-net/xnic/internal/container/buffer"
)

func TestAHugeReplyDoesNotMakeLaterCallsAllocate(t *testing.T) {
	m := method{probation: minProbation}
	m.onRun(0, 100<<20)
	// Only a recycled buffer has a capacity that is rounded up.
	if room := buffer.Get(m.replySize - 1); cap(room.Bytes) != m.replySize {
		t.Errorf("the next reply gets %d bytes, which are not recycled", m.replySize)
	}
}
