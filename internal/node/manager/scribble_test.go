//go:build !race

// The test races on purpose.

package manager

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic/internal/node"
)

func TestAClientThatWritesToLentSlotsSpoilsOnlyItsOwnBlocks(t *testing.T) {
	const size = 4096
	for _, trusted := range []bool{false, true} {
		r := newRig(t)
		r.near.card.rate = 16
		r.far.card.rate = 16
		var m [4]*mock
		for i := range m {
			m[i], _ = []*host{r.near, r.far}[i%2].enrolAs(node.Enrolment{Port: uint16(1 + i), Key: jobKey[:], Trusted: trusted})
		}
		a, b, faulty, partner := m[0], m[1], m[2], m[3]
		a.connect(b)
		faulty.connect(partner)
		a.floodWithBlocks(b, size)
		faulty.floodWithBlocks(partner, size)
		partner.floodWithBlocks(faulty, size)

		var stop atomic.Bool
		var scribbler sync.WaitGroup
		scribbler.Go(func() {
			for i := 0; !stop.Load(); i += 61 {
				faulty.slots.Outbound(0, size)[i%size]++
				faulty.slots.Inbound(0, size)[i%size]++
			}
		})
		r.until("blocks are spoiled both ways", func() bool {
			return partner.from(faulty.addr).badBlocks > 20 && faulty.from(partner.addr).badBlocks > 20
		})
		stop.Store(true)
		scribbler.Wait()

		r.wantGoodBlocks(a, b, 100)
		if forged := r.near.Stats().Link.Forged + r.far.Stats().Link.Forged; forged > 0 {
			t.Errorf("trusted is %v, and %d packets have failed their check", trusted, forged)
		}
		r.tasks = nil
	}
}
