package manager

import (
	"testing"

	"github.com/xnic-net/xnic/proto/stream"
)

func TestAFairQueueSharesBytesAndRefundsItsPayers(t *testing.T) {
	q := fairQueue{flows: map[flowKey]*flow{}}
	payer := &client{user: new(user)}
	sizes := []int{100, stream.MaxPayload}
	for port, size := range sizes {
		key := flowKey{port: uint16(port)}
		for q.backlog(key) < 1<<20 {
			q.push(payer, key, stream.Ports{}, records(make([]byte, size)))
		}
	}
	lead := 0 // of the short frames, in bytes
	for !q.empty() {
		if frame := q.pop(); len(frame) == stream.HeaderLen+sizes[0] {
			lead += len(frame)
		} else {
			lead -= len(frame)
		}
		if q.active.Len() == len(sizes) && max(lead, -lead) > quantum+stream.HeaderLen+stream.MaxPayload {
			t.Fatalf("one flow leads by %d bytes", lead)
		}
	}
	for range idleSweeps + 1 {
		q.sweep()
	}
	if payer.outbound != 0 || len(q.flows) != 0 {
		t.Errorf("%d bytes are still charged, and %d flows are left", payer.outbound, len(q.flows))
	}
}
