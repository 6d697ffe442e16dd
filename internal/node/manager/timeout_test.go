package manager

import (
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto/stream"
)

// skip moves the near manager's clock on, while the far one stands still as if it were stopped.
func (r *rig) skip(span time.Duration) {
	const step = 50 * time.Millisecond
	for range span / step {
		r.near.epoch = r.near.epoch.Add(-step)
		r.near.step()
		r.hub.Poll(r.near.now)
	}
}

func TestAJobKeepsItsTimeoutsBesideAnEarlierClient(t *testing.T) {
	r := newRig(t)
	_, far := r.pair(jobKey)
	rank, _ := r.near.enrolAs(node.Enrolment{Port: 100, Key: jobKey[:], PeerTimeout: 3 * time.Minute, DialTimeout: minPeerTimeout})
	rank.connect(far)
	nobody := netip.MustParseAddrPort("192.0.2.3:1")
	rank.send(nobody, stream.OpenFrame(1, 0))
	rank.send(far.addr, records([]byte("unanswered")))

	r.skip(2 * minPeerTimeout)
	if got := rank.from(nobody).closed; got != stream.ReasonLost {
		t.Errorf("the dial has ended with %v", got)
	}
	if got := rank.from(far.addr).closed; got != 0 {
		t.Fatalf("the channel has ended early, with %v", got)
	}
	r.skip(3 * time.Minute)
	if got := rank.from(far.addr).closed; got != stream.ReasonBroken {
		t.Errorf("after its time-out the channel has ended with %v", got)
	}
}

func TestALongTimeoutLeavesWithItsClient(t *testing.T) {
	r := newRig(t)
	near, far := r.pair(jobKey)
	rank, _ := r.near.enrolAs(node.Enrolment{Port: 100, Key: jobKey[:], PeerTimeout: time.Hour})
	r.skip(time.Second)
	rank.die()
	near.send(far.addr, records([]byte("unanswered")))
	r.skip(2 * minPeerTimeout)
	if got := near.from(far.addr).closed; got != stream.ReasonBroken {
		t.Errorf("the channel has ended with %v", got)
	}
}
