package hwtest

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// allAtOnce runs a subtest for each case. They mostly sleep, so unlike t.Parallel it
// runs more of them than there are cores.
func allAtOnce[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	var group sync.WaitGroup
	for name, c := range cases {
		group.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	group.Wait()
}

var compute = newRole("compute", func(_ *agent, span time.Duration) (rounds int, _ error) {
	data := make([]byte, 64<<10)
	for began := time.Now(); time.Since(began) < span; rounds++ {
		fill(data, uint64(rounds))
	}
	return rounds, nil
})

func unplug(h *lab.Host, span time.Duration) error {
	err := h.SetLink(false)
	time.Sleep(span)
	return errors.Join(err, h.SetLink(true))
}

// An outage keeps us from hearing the peer's program for a while.
type outage struct {
	ours, theirs settings
	last         func(l *lab.Lab, us, them *end) error
}

var outages = map[string]outage{
	"the peer computes": {hastyXDP, hastyXDP, func(_ *lab.Lab, _, them *end) error {
		return errorOf(compute.try(them.process, 4*shortTimeout))
	}},
	"the peer is stopped": {overXDP, overXDP, func(_ *lab.Lab, _, them *end) error {
		return them.pause(10 * time.Second)
	}},
	"the peer loses its link": {overXDP, overXDP, func(l *lab.Lab, _, _ *end) error {
		return unplug(l.Hosts[1], 10*time.Second)
	}},
	"we lose our link": {overXDP, overXDP, func(l *lab.Lab, _, _ *end) error {
		return unplug(l.Hosts[0], 10*time.Second)
	}},
	// Nothing gets through meanwhile, so that no answer awaits us when we wake.
	"we are stopped": {hastyXDP, overXDP, func(l *lab.Lab, us, _ *end) error {
		err := l.SetLoss(1)
		time.Sleep(shortTimeout / 4)
		return errors.Join(err, us.pause(3*shortTimeout), l.SetLoss(0))
	}},
}

// We wait on the peer throughout, and send to it once the outage has begun.
func TestOutageLosesNoPeerAndNoMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("this test is long")
	}
	allAtOnce(t, outages, func(t *testing.T, o outage) {
		l, us, them := bridgedPair(t, o.ours, o.theirs)
		sizes := slices.Repeat(mixedSizes(us), 10)
		exchange(us, them, sizes, 1)
		us.wantCarriedBy(xnic.DeviceXDP)
		blocked := us.block(awaitMessage)
		sent := followLater.start(us.process, script{Peer: us.peer, Sizes: sizes, Window: len(sizes), Steps: []step{sendStep}})
		check(t, o.last(l, us, them))

		follow.must(them.process, script{Peer: them.peer, Sizes: sizes, Window: 1, Steps: []step{receiveStep}})
		follow.must(them.process, script{Peer: them.peer, Sizes: []int{0}, Window: 1, Steps: []step{sendStep}})
		check(t, errorOf(sent()))
		check(t, errorOf(blocked()))
		wantBackOnXDP(us, them)
	})
}

// wantBackOnXDP waits for the end of any kernel fallback, which an endpoint
// uses while it doubts the next hop.
func wantBackOnXDP(a, b *end) {
	sentByKernel := func() uint64 { return a.unbatched().KernelSent + b.unbatched().KernelSent }
	eventually(a.t, "only GSO batches go through the kernel", func() bool {
		time.Sleep(100 * time.Millisecond)
		before := sentByKernel()
		exchange(a, b, mixedSizes(a), 1)
		return sentByKernel() == before
	})
}

var followLater = newRole("followLater", func(a *agent, s script) (none, error) {
	time.Sleep(shortTimeout / 8)
	return a.follow(s)
})
