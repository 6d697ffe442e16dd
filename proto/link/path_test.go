package link

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/wire"
)

// A pathTest is a path manager with no connection. It stands in for the owner, the device and the peer.
type pathTest struct {
	device.Sender
	pathManager
	stats      Stats
	now        time.Duration
	extraPorts int // paths from another source port that have not been released
	shrunkTo   int
}

type fakePath struct {
	device.Path
	test    *pathTest
	options device.PathOptions
}

func (p *fakePath) Suspect() {}
func (p *fakePath) Release() { p.test.extraPorts -= min(p.options.SourcePort, 1) }

func (p *pathTest) OpenPath(options device.PathOptions) device.Path {
	p.extraPorts += min(options.SourcePort, 1)
	return &fakePath{test: p, options: options}
}

func (p *pathTest) GSOThreshold() int                        { return minGSOBatch }
func (p *pathTest) ping()                                    {}
func (p *pathTest) makeReady()                               {}
func (p *pathTest) wakeBy(time.Duration)                     {}
func (p *pathTest) onGSOSuspended()                          {}
func (p *pathTest) onMTUShrunk(payload int, _ time.Duration) { p.shrunkTo = payload }

func newPathTest() *pathTest {
	p := &pathTest{now: time.Second}
	p.pathManager = pathManager{owner: p, rtt: new(rttEstimator), env: &pathEnv{network: p, stats: &p.stats, hosts: hostSearches{}}}
	p.onHandshake(addrPair{remote: address(2)}, false, testPayload)
	p.setActive(true)
	return p
}

// finishSearch plays the peer until the search ends. fate says how a probe with those options arrives.
func (p *pathTest) finishSearch(fate func(options device.PathOptions, size int) (arrives, rssMiss bool)) {
	var peer probeReporter
	for p.search != nil {
		for p.hasFrame() {
			frame, r := p.appendFrame(nil)
			p.onFrameSent()
			round, index, _ := wire.Probing(frame).Probe()
			if arrives, rssMiss := fate(r.path.(*fakePath).options, r.size); arrives {
				peer.onProbe(round, index, rssMiss, 4)
			}
		}
		p.onFrame(peer.report.Append(nil), false, p.now)
		if p.search != nil && !p.hasFrame() {
			p.now = p.search.endAt
			p.onTimeout(p.now)
		}
	}
}

func (p *pathTest) lose(size int, gso bool) {
	p.now++
	p.onLost(wire.Ordered, sentPacket{run: &sentRun{first: firstNumber, sentAt: p.now, overhead: size, gso: gso}}, lossWeight, p.now)
}

func TestThePathManagerFindsTheMTUToTheByte(t *testing.T) {
	p := newPathTest()
	for range blackHoleLosses {
		p.lose(testPayload, false)
	}
	p.finishSearch(func(_ device.PathOptions, size int) (bool, bool) { return size <= 1234, false })
	want(t, "the size that the owner is told", p.shrunkTo, 1234)
	p.onProgress(p.now + firstRaise)
	p.finishSearch(func(device.PathOptions, int) (bool, bool) { return true, false })
	want(t, "the size once the path carries all", p.mtu.payload, testPayload)
}

func TestThePathManagerKeepsOnlyThePortThatHits(t *testing.T) {
	p := newPathTest()
	p.onPeerRSSMiss(p.now)
	p.finishSearch(func(options device.PathOptions, _ int) (bool, bool) { return true, options.SourcePort != 11 })
	want(t, "the source port of GSO batches", p.gsoPath(p.now).(*fakePath).options.SourcePort, 11)
	want(t, "paths from that port", p.extraPorts, 2)
	p.onPTO(3, testPayload, 0)
	want(t, "paths from other ports after a silence", p.extraPorts, 0)
}

func TestThePathManagerFallsBackUntilDirectProbesArrive(t *testing.T) {
	p := newPathTest()
	p.onPTO(suspectAfter, testPayload, 0)
	for _, broken := range []bool{true, false} {
		p.now += trialBackoff.Max
		p.onAcked(runPart{run: &sentRun{fallback: true}, packets: 1}, p.now)
		p.finishSearch(func(options device.PathOptions, _ int) (bool, bool) { return options.ViaKernel || !broken, false })
		want(t, "it sends through the kernel", p.current.(*fakePath).options.ViaKernel, broken)
	}
	want(t, "fallbacks counted", p.stats.Detours, 1)
}

func TestThePathManagerSuspendsGSOUntilTheWitnessArrives(t *testing.T) {
	p := newPathTest()
	for range gsoLossLimit {
		want(t, "GSO is in use", p.gsoPath(p.now) != nil, true)
		p.lose(wire.MinPayload, true)
	}
	want(t, "GSO is in use after the last loss", p.gsoPath(p.now) != nil, false)
	p.gso.onAckFrame(wire.Ordered, []ranges.Range{{Start: firstNumber, End: firstNumber + 1}})
	want(t, "GSO is in use after the late ACK", p.gsoPath(p.now) != nil, true)
}
