package bpf

import (
	"math"
	"testing"
)

type room int

func (r room) Room() int { return int(r) }

func TestFramesBeyondTheQuotaPass(t *testing.T) {
	h := newHost(t)
	socket := h.steer(t, UDP(ours), 0)
	quota, err := h.program.Quota(0)
	if err != nil {
		t.Fatal(err)
	}
	defer quota.Close()
	quota.words.used.Store(math.MaxUint32 - 1)
	if err := h.program.Steer(UDP(ours), Target{FD: socket.FD(), MaxFrame: maxFrame, ZeroCopy: true}); err != nil {
		t.Fatal(err)
	}
	for _, allowed := range []room{3, 0, 2} {
		quota.Renew(allowed)
		for i := range room(5) {
			if got := verdict(t, h.program, craft(t, unchanged)); (got == redirect) != (i < allowed) {
				t.Errorf("with room for %d, frame %d has the verdict %d", allowed, i, got)
			}
		}
	}
	wantCounters(t, h.program, UDP(ours), Counters{Redirected: 5})
}
