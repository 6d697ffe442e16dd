package xdpdev

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

func openWith(t *testing.T, h *lab.Host, cfg Config) *end {
	t.Helper()
	cfg.Addr = netip.AddrPortFrom(h.Addr, 0)
	d, err := openOn(h, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return &end{Device: d, host: h}
}

func TestEachTakesTheLowestFreeQueue(t *testing.T) {
	h := labtest.New(t, lab.Config{Queues: 3}).Hosts[0]
	var ends []*end
	for want := range 3 {
		ends = append(ends, open(t, h, Native))
		if info := ends[want].Info(); info.Queue != want || info.Queues != 3 || info.Attach != "native" {
			t.Errorf("device %d has %+v", want, info)
		}
	}
	anyPort := netip.AddrPortFrom(h.Addr, 0)
	if _, err := openOn(h, Config{Addr: anyPort}); !errors.Is(err, ErrNoQueue) {
		t.Errorf("one too many got %v", err)
	}
	ends[2].Close()
	ends[0].Close()
	if _, err := openOn(h, Config{Addr: anyPort, Attach: Generic}); err == nil || !strings.Contains(err.Error(), "native mode") {
		t.Errorf("asking for another mode than the program's gave %v", err)
	}
	if got := open(t, h, Auto).Info().Queue; got != 0 {
		t.Errorf("right after queue 0 was closed, a device took queue %d", got)
	}
}

// senders returns a device on each queue of a bare veth pair, where a frame arrives on
// the queue that sent it.
func senders(t *testing.T, queues int, cfg Config) (from []*end, to *end) {
	hosts := labtest.New(t, lab.Config{Queues: queues}).Hosts
	cfg.Attach = Native
	to = openWith(t, hosts[1], cfg)
	for range queues {
		e := open(t, hosts[0], Native)
		e.path = e.OpenPath(device.PathOptions{To: to.Info().Addr})
		awaitDirect(t, e, to)
		from = append(from, e)
	}
	return from, to
}

// next sends a datagram and returns it as it arrived.
func next(t *testing.T, from, to *end, text string) (got *device.Datagram) {
	t.Helper()
	from.send(text)
	await(t, text, func() bool {
		batch := to.receive()
		if len(batch) > 0 && string(batch[len(batch)-1].Payload) == text {
			got = &batch[len(batch)-1]
		}
		return got != nil
	})
	return got
}

func TestOnlyMissesFromOtherHostsAreMarked(t *testing.T) {
	from, to := senders(t, 2, Config{})
	neighbour := open(t, to.host, Auto)
	neighbour.path = neighbour.OpenPath(device.PathOptions{To: to.Info().Addr})
	for text, sender := range map[string]*end{"HIT": from[0], "MISS": from[1], "via kernel": from[1], "LOCAL": neighbour} {
		if missed := next(t, sender, to, text).RSSMiss; missed != (text == "MISS") {
			t.Errorf("%s: RSSMiss is %v", text, missed)
		}
	}
	if s := neighbour.Stats(); s.XDPSent != 0 {
		t.Errorf("a datagram for the same host went to the NIC: %+v", s)
	}
}

func TestMoveKeepsTheOldRingAndItsHeldFrames(t *testing.T) {
	const waiting = 3 * receiveBatch
	from, to := senders(t, 2, Config{})
	datagram := next(t, from[0], to, "HELD")
	payload, hold := datagram.Payload, to.Keep(datagram)
	for range waiting {
		from[0].send("OLD")
	}
	await(t, "the frames to be in the ring", func() bool { return to.Stats().Redirected >= to.Stats().XDPReceived+waiting })
	to.nic().takeQueue([]int{1}, to.nic().rings.queues[0])
	to.finishJobs()
	heard := 0
	await(t, "the old queue to close", func() bool {
		heard += len(to.receive())
		return len(to.nic().rings.queues) == 1
	})
	if heard != waiting || string(payload) != "HELD" || next(t, from[1], to, "NEW").RSSMiss {
		t.Errorf("%d of %d frames came from the old ring, and the held one reads %q", heard, waiting, payload)
	}
	hold.Release()
	if s := to.Stats(); s.Redirected != s.XDPReceived {
		t.Errorf("after the move the counters are %+v", s)
	}
	if got := open(t, to.host, Auto).Info().Queue; got != 0 {
		t.Errorf("the old queue is not free: the next device took %d", got)
	}
}

func TestQueuesAreAddedUpToTheLimit(t *testing.T) {
	from, to := senders(t, 3, Config{Queues: 2})
	missed := func() (n int) {
		for _, e := range from {
			if next(t, e, to, "ROUND").RSSMiss {
				n++
			}
		}
		return n
	}
	await(t, "a second queue", func() bool { return missed() == 1 })
	for start := time.Now(); time.Since(start) < 8*lookInterval; {
		if n := missed(); n != 1 || len(to.nic().rings.queues) != 2 || to.Info().Queue != 0 {
			t.Fatalf("%d of 3 senders miss, with %d queues and %+v", n, len(to.nic().rings.queues), to.Info())
		}
	}
}

func TestSleepWatchesTheNewQueue(t *testing.T) {
	from, to := senders(t, 2, Config{})
	await(t, "the move", func() bool { return !next(t, from[1], to, "HERE").RSSMiss && len(to.nic().rings.queues) == 1 })
	to.Sleep(time.Millisecond) // uses up the move's Wake
	from[1].send("WAKE")
	alarm := time.AfterFunc(20*time.Second, to.Wake)
	to.Sleep(time.Hour)
	if !alarm.Stop() || !to.hears("WAKE") {
		t.Error("a frame on the new queue did not end Sleep")
	}
}

func TestReattachFindsAQueueAgain(t *testing.T) {
	a, b := pair(t)
	b.nic().reattach() // its own retired socket still has the only queue
	b.finishJobs()
	next(t, a, b, "MEANWHILE")
	if b.nic().rings.tx != nil || !strings.Contains(b.Info().WhyCopyMode, "no free queue") {
		t.Errorf("without a queue the device says %+v", b.Info())
	}
	await(t, "a queue", func() bool { b.receive(); return b.nic().rings.tx != nil })
	before := b.Stats().XDPReceived
	next(t, a, b, "BACK")
	if b.Stats().XDPReceived != before+1 {
		t.Errorf("the counters are %+v", b.Stats())
	}
}

// A program with a socket that never answers is what a stopped process leaves.
func TestReattachDoesNotWaitForAStoppedHolder(t *testing.T) {
	const openWaits = 3 * time.Second
	a, b := pair(t)
	labtest.Do(t, b.host, func() error {
		if err := b.nic().attachment.detach(); err != nil {
			return err
		}
		program, err := bpf.Attach(b.nic().host.port.Index, bpf.Generic)
		if err != nil {
			return err
		}
		t.Cleanup(func() { program.Close() })
		holder, err := net.Listen("unixpacket", fmt.Sprintf("@xnic/bpf/5/%d/1/stopped", b.nic().host.port.Index))
		if err == nil {
			t.Cleanup(func() { holder.Close() })
		}
		return err
	})
	for _, want := range []time.Duration{reattachBackoff.First, 2 * reattachBackoff.First} {
		start := time.Now()
		b.nic().reattach()
		b.finishJobs()
		took, why, gap := time.Since(start), b.Info().WhyCopyMode, b.nic().retryAt-b.control.now
		if took >= openWaits || gap != want || !strings.Contains(why, "stopped") {
			t.Fatalf("an attempt took %v and failed with %q; the next is in %v, want %v", took, why, gap, want)
		}
	}
	next(t, a, b, "MEANWHILE")
}

// finishJobs applies the results of the jobs that were submitted so far.
func (e *end) finishJobs() {
	done := false
	e.control.worker.submit(func() func() { return func() { done = true } })
	for !done {
		apply := <-e.control.worker.results
		apply()
	}
}

// The worker stands still, as it does while another process holds the kernel's rtnl lock.
func TestTheDataPathNeverWaitsForTheWorker(t *testing.T) {
	a, b := pair(t)
	resume := make(chan struct{})
	defer close(resume)
	for a.control.worker.submit(func() func() { <-resume; return func() {} }) {
		continue
	}
	a.changeLink(t, func(link netlink.Link) error { return netlink.LinkSetMTU(link, 1400) })
	a.path.Suspect()
	a.Receive(time.Since(epoch) + watchInterval)
	before := a.Stats()
	next(t, a, b, "STILL DIRECT")
	if after := a.Stats(); after.XDPSent != before.XDPSent+1 {
		t.Errorf("the counters went from %+v to %+v", before, after)
	}
}

func TestNtupleOnACardWithoutIt(t *testing.T) {
	h := labtest.New(t, lab.Config{}).Hosts[0]
	_, err := openOn(h, Config{Addr: netip.AddrPortFrom(h.Addr, 0), Ntuple: true})
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "ntuple on") {
		t.Errorf("got %v", err)
	}
	open(t, h, Auto) // the queue is free again
}
