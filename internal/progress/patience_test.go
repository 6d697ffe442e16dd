package progress

import (
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

func TestPatienceFollowsTakeoversThatWereNotNeeded(t *testing.T) {
	const away = 5 * absence
	for name, test := range map[string]struct {
		at      time.Duration // of the takeover's one step
		outcome Outcome
		counted link.Stats
		want    bool
	}{
		"only ACKs":                  {outcome: Upkeep, want: true},
		"a probe":                    {outcome: Moved, counted: link.Stats{Probes: 1}, want: true},
		"data just before the poll":  {at: away - absence/2, outcome: Moved, want: true},
		"data long before the poll":  {at: away - absence, outcome: Moved},
		"a loss that an ACK reveals": {outcome: Upkeep, counted: link.Stats{Lost: 1}},
	} {
		for _, allowed := range []bool{true, false} {
			p := patience{allowed: allowed}
			var now time.Duration
			for range needlessTakeovers {
				if p.holds(now) {
					t.Errorf("%s: patience has come too soon", name)
				}
				p.onTakeover()
				p.onStep(now+test.at, test.outcome, &link.Stats{}, &test.counted)
				now += away
				p.onPoll(now)
			}
			if got := p.holds(now); got != (test.want && allowed) {
				t.Errorf("%s, allowed %v: patience holds: %v", name, allowed, got)
			}
			if p.holds(now + patienceLasts) {
				t.Errorf("%s: patience does not end", name)
			}
		}
	}
}

func TestAPatientGoroutineStillTakesOver(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		l.runBackground()
		l.do(func() { l.background.patience.until = Never })
		for range toleratedCalls + 1 {
			l.poll()
		}
		l.arrive(func() {})
		time.Sleep(patientAbsence - time.Microsecond)
		l.want("it leaves the program alone", func() bool { return l.background.waiter == nil })
		time.Sleep(time.Microsecond)
		l.want("it has taken over", l.backgroundSleeps)
	})
}

func TestASendThatQueuesEndsPatience(t *testing.T) {
	config := link.Config{MaxPayload: 1472, Backlog: 1, MaxPeers: 1, PeerTimeout: time.Second, Random: func([]byte) {}}
	stack, err := proto.New(netip.MustParseAddrPort("192.0.2.1:1"), nil, config, msg.DefaultLimits(), func(msg.Event) {})
	if err != nil {
		t.Fatal(err)
	}
	unopened := stack.Messages.AddPeer(&channel.Pipe{}, "192.0.2.2:1").Number()
	d := &Driver{stack: stack}
	d.Init(d, Config{Epoch: time.Now()})
	d.background.patience.until = Never
	d.Sent(unopened)
	if !d.background.patience.holds(0) {
		t.Fatal("patience has ended with nothing queued")
	}
	stack.Messages.Send(msg.Envelope{Peer: unopened}, nil)
	d.Sent(unopened)
	if d.background.patience.holds(0) {
		t.Error("a queued send is left to the patient alarm")
	}
}
