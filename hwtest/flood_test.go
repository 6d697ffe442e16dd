package hwtest

import (
	"testing"

	"github.com/xnic-net/xnic"
)

const floodCount = 100_000

// floodSizes has every class, and more bytes than the default MaxUnexpected.
func floodSizes(info xnic.Info) []int {
	sizes := make([]int, floodCount)
	for i := range sizes {
		switch {
		case i%1000 == 999:
			sizes[i] = info.EagerLimit + 1
		case i%100 == 99:
			sizes[i] = info.ShortLimit + 1
		default:
			sizes[i] = i % 1200
		}
	}
	return sizes
}

// flood starts every send, and receives only once the peer has started all of its own.
var flood = newRole("flood", func(a *agent, peer int) (none, error) {
	const allStarted = floodCount
	sizes := floodSizes(a.Info())
	sends := make([]xnic.Request, floodCount+1)
	for i, size := range sizes {
		data := make([]byte, size)
		fill(data, uint64(i))
		sends[i] = a.StartSend(peer, uint64(i), data)
	}
	sends[allStarted] = a.StartSend(peer, allStarted, nil)
	if _, err := a.Recv(a.ctx, peer, allStarted, nil); err != nil {
		return none{}, err
	}
	buffers := [][]byte{make([]byte, a.Info().EagerLimit+1)}
	for i := range sizes {
		if err := a.receiveWindow(peer, uint64(i), sizes[i:i+1], buffers); err != nil {
			return none{}, err
		}
	}
	return none{}, xnic.WaitAll(a.ctx, sends...)
})

func TestBothSidesSendEverythingBeforeReceiving(t *testing.T) {
	a, b := pair(t, overXDP, overXDP)
	both(t, flood.start(a.process, a.peer), flood.start(b.process, b.peer))
	for _, e := range []*end{a, b} {
		e.wantCarriedBy(xnic.DeviceXDP)
		if s := e.stats().Messages; s.Unexpected < floodCount || s.Demoted == 0 {
			t.Errorf("want every message to have come before its receive, and credit to have run out: %+v", s)
		}
	}
}
