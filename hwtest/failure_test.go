package hwtest

import (
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	// shortTimeout is a PeerTimeout that a busy host still meets.
	shortTimeout = 2 * time.Second
	// lateness is how much a busy host may delay a report.
	lateness = 3 * time.Second
)

var hastyXDP = settings{Device: xnic.DeviceXDP, PeerTimeout: shortTimeout}

var (
	sendLarge = newRole("sendLarge", func(a *agent, peer int) (xnic.Status, error) {
		return xnic.Status{}, a.Send(a.ctx, peer, 1, make([]byte, 1<<20))
	})
	flushLarge = newRole("flushLarge", func(a *agent, peer int) (xnic.Status, error) {
		defer a.StartSend(peer, 1, make([]byte, 1<<20)).Abandon()
		return xnic.Status{}, a.Flush(a.ctx, peer)
	})
)

// blockingCalls wait for a peer that has posted nothing.
var blockingCalls = map[string]role[int, xnic.Status]{"Recv": awaitMessage, "Send": sendLarge, "Flush": flushLarge}

// block makes a call, and lets the connection fall quiet, so that only a PTO probe can
// find out what has become of the peer.
func (e *end) block(call role[int, xnic.Status]) (wait func() (xnic.Status, error)) {
	wait = call.start(e.process, e.peer)
	e.awaitRequests(1)
	time.Sleep(50 * time.Millisecond)
	return wait
}

func TestKilledPeerIsReportedByItsHost(t *testing.T) {
	for name, call := range blockingCalls {
		t.Run(name, func(t *testing.T) {
			survivor, victim := pair(t, overXDP, overXDP)
			exchange(survivor, victim, mixedSizes(survivor), 1)
			blocked := survivor.block(call)
			killed := time.Now()
			victim.kill()
			wantError(t, errorOf(blocked()), xnic.ErrPeerLost, victim.info.Addr, "port is closed")
			wantReport(t, time.Since(killed), 0, time.Second)
			survivor.wantCarriedBy(xnic.DeviceXDP)
		})
	}
}

func wantReport(t *testing.T, took, earliest, latest time.Duration) {
	t.Helper()
	t.Logf("reported after %v", took.Round(time.Millisecond))
	if took < earliest || took > latest+lateness {
		t.Errorf("want it between %v and %v", earliest, latest)
	}
}

func TestSilentPeerIsReportedAfterPeerTimeout(t *testing.T) {
	silences := map[string]func(*lab.Lab) error{
		"all packets dropped": func(l *lab.Lab) error { return l.SetLoss(1) },
		"its link down":       func(l *lab.Lab) error { return l.Hosts[1].SetLink(false) },
		"our link down":       func(l *lab.Lab) error { return l.Hosts[0].SetLink(false) },
	}
	allAtOnce(t, silences, func(t *testing.T, silence func(*lab.Lab) error) {
		l, a, b := bridgedPair(t, hastyXDP, overXDP)
		exchange(a, b, mixedSizes(a), 1)
		a.wantCarriedBy(xnic.DeviceXDP)
		blocked := a.block(awaitMessage)
		began := time.Now()
		check(t, silence(l))
		causes := []string{b.info.Addr, "silent", "PeerTimeout"}
		if strings.HasSuffix(t.Name(), "our_link_down") {
			causes = []string{b.info.Addr, "this host has no route"}
		}
		wantError(t, errorOf(blocked()), xnic.ErrPeerLost, causes...)
		wantReport(t, time.Since(began), shortTimeout, shortTimeout+time.Second)
	})
}

// The survivor is still resending to the old process when the new one has its address.
func TestRestartedPeerGetsNothingMeantForTheOldOne(t *testing.T) {
	l, survivor, victim := bridgedPair(t, overXDP, overXDP)
	sizes := mixedSizes(survivor)
	oldNumber := survivor.peer
	exchange(survivor, victim, sizes, 1)
	check(t, l.SetLoss(1))
	unheard := follow.start(survivor.process, script{Peer: oldNumber, Sizes: sizes, Window: len(sizes), Steps: []step{sendStep}})
	survivor.awaitRequests(1)
	victim.kill()
	restarted := victim.host.spawn(t).open(overXDP)
	check(t, l.SetLoss(0))
	wantError(t, errorOf(unheard()), xnic.ErrPeerLost, "restarted")
	if s := restarted.stats(); s.Link.Unknown == 0 || s.Messages.Peers+s.Messages.Queued > 0 {
		t.Errorf("want old packets to have come and been dropped, and the counters are %+v", s)
	}

	join(survivor, restarted)
	if survivor.peer == oldNumber {
		t.Errorf("the new process has the old one's number, %d", oldNumber)
	}
	exchange(survivor, restarted, sizes, 8)
	restarted.wantCarriedBy(xnic.DeviceXDP)
	wantError(t, errorOf(sendLarge.try(survivor.process, oldNumber)), xnic.ErrPeerLost)
}
