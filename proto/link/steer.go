package link

import (
	"math/bits"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// After astrayRun packets in a row have missed our queue, we tell the peer. One that
	// sends only a message or two is not worth the search.
	astrayRun = 4

	// A search tries portsPerQueue ports for each of the peer's queues. With an even
	// hash it then fails once in 400 times.
	portsPerQueue = 6

	// The pause between searches doubles from firstSearchGap, or from failedSearchGap if
	// they find nothing, until the peer has not complained for a whole pause.
	firstSearchGap  = 10 * time.Millisecond
	failedSearchGap = 500 * time.Millisecond
	longSearchGap   = time.Minute

	// A probe time-out of homesickAfter sends a connection back to its own port.
	homesickAfter = 50 * time.Millisecond
)

// steering picks the source port, so that the hash of the peer's card puts our packets
// on the queue that the peer reads. It needs to know neither the hash nor the queue.
type steering struct {
	home     device.Path // from the station's own port
	away     bool        // the connection sends from another port than that
	astray   int         // of the peer's packets, in a row, up to astrayRun
	searchAt time.Duration
	gap      time.Duration
}

func (c *Conn) steered() bool { return c.steering.away }

// noteSteering takes what an ordered packet shows of either direction.
func (c *Conn) noteSteering(header *wire.Header) {
	t, now := &c.steering, c.station.now
	if t.astray = min(t.astray+1, astrayRun); !c.station.astray {
		t.astray = 0
	}
	if !header.RSSMiss || now < t.searchAt || c.survey != nil || c.state != open || !c.station.searches.begin(c.addr.Addr(), now) {
		return
	}
	if t.gap = min(2*t.gap, longSearchGap); now-t.searchAt >= t.gap {
		t.gap = firstSearchGap
	}
	t.searchAt = now + max(t.gap, failedSearchGap)
	c.startSurvey(survey{of: ofPorts})
}

// planPorts reports false if the device has no other ports for this peer.
func (c *Conn) planPorts(v *survey) bool {
	for i := range v.scouts {
		if v.scouts[i].path = c.steering.home.Variant(v.rounds*wire.Scouts + i); v.scouts[i].path == nil {
			return i > 0
		}
	}
	return true
}

func (c *Conn) judgePorts(v *survey) (done bool) {
	t := &c.steering
	if v.report.Direct == 0 {
		if done = v.silent == 0 && v.rounds*wire.Scouts >= portsPerQueue*int(v.report.Queues); done {
			t.gap = max(t.gap, failedSearchGap)
			t.searchAt = max(t.searchAt, c.station.searches.fail(c.addr.Addr(), c.station.now))
		}
		return done
	}
	if winner := &v.scouts[bits.TrailingZeros8(v.report.Direct)]; winner.path != nil {
		c.goHome()
		c.path, winner.path = winner.path, nil
		t.away = true
		c.station.Stats.Steered++
		c.station.searches.forget(c.addr.Addr())
	}
	t.searchAt = c.station.now + t.gap + 2*c.rtt.smoothed // complaints are still on their way
	return true
}

// goHome returns to the station's own port. Only that one hears of resets, and of bounces at once,
// and a firewall may stop letting another through.
func (c *Conn) goHome() {
	if c.steered() {
		c.path.Release()
		c.path = c.steering.home
		c.steering.away = false
	}
}

// moveHome changes the way that packets leave by. Only a survey of sizes outlasts that.
func (c *Conn) moveHome(to device.Path) {
	if c.survey != nil && c.survey.of != ofSizes {
		c.endSurvey()
	}
	c.goHome()
	c.path, c.steering.home = to, to
}
