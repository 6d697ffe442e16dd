package xdpdev

import (
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
)

// cacheWith returns a cache with one hop. Its ends are of two families, so a look-up needs no
// tables and gives a hop that is not direct. The test runs the jobs.
func cacheWith(h *hop) (c *hopCache, runJob func()) {
	h.key = hopKey{from: netip.MustParseAddr("2001:db8::1"), to: netip.MustParseAddr("192.0.2.2")}
	h.source = h.key.from
	h.nic = &nic{host: host{addrs: []netip.Addr{h.source}, hasPort: true}}
	c = &hopCache{hops: map[hopKey]*hop{h.key: h}, worker: &worker{jobs: make(chan job, 1)}}
	return c, func() {
		run := <-c.worker.jobs
		apply := run()
		apply()
	}
}

func TestAnExpiredHopServesUntilItsSuccessorComes(t *testing.T) {
	old := &hop{direct: true}
	c, runJob := cacheWith(old)
	c.expireAll()
	interim := c.renew(old, 0)
	if !interim.direct || interim.expired || c.renew(old, 0) != interim {
		t.Fatalf("during the look-up the hop is %+v", interim)
	}
	runJob()
	if fresh := c.renew(interim, 0); fresh.direct || fresh.expired || len(c.worker.jobs) > 0 {
		t.Errorf("after the look-up the hop is %+v", fresh)
	}
}

func TestAnExpiredHopDoesNotUseANICThatHasMovedOn(t *testing.T) {
	old := &hop{direct: true}
	c, _ := cacheWith(old)
	c.expireAll()
	old.nic.host.port.Owner.Index++
	if c.renew(old, 0).direct {
		t.Error("the hop leads to another interface")
	}
}

func TestALookUpThatAChangeOvertakesIsRepeated(t *testing.T) {
	old := &hop{direct: true}
	c, runJob := cacheWith(old)
	c.expireAll()
	interim := c.renew(old, 0)
	c.expireAll()
	runJob()
	c.renew(interim, 0)
	if len(c.worker.jobs) != 1 {
		t.Error("the outdated result was kept")
	}
}

func TestAnUnknownNeighbourIsLookedUpAfterItsDelay(t *testing.T) {
	h := &hop{resolveDelay: backoff.Delay(time.Millisecond)}
	c, _ := cacheWith(h)
	if c.renew(h, time.Second) != h || c.renew(h, time.Second+time.Millisecond-1) != h {
		t.Error("the hop ended early")
	}
	if c.renew(h, time.Second+time.Millisecond) == h || len(c.worker.jobs) != 1 {
		t.Error("the hop was not looked up again")
	}
}
