package link

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const icmpCheckTime = icmpProbes * icmpProbeGap

// silently lets time pass in which all that a node sends is lost.
func (n *node) silently() func() { return func() { n.output() } }

func TestOnlyAnICMPErrorForOurOwnPacketCounts(t *testing.T) {
	w, a, _ := connected(t)
	a.peer().write("anyone there?")
	sent := a.sendsOne("it has a record", "stream")
	quoting := func(h wire.Header) packet {
		p := packet{to: sent.to, data: make([]byte, h.Len())}
		h.Put(p.data)
		return p
	}
	forgeries := []packet{
		quoting(wire.Header{Conn: sent.Conn + 1, Number: sent.Number}),
		quoting(wire.Header{Conn: sent.Conn, Number: sent.Number + 1}),
		quoting(wire.Header{Conn: sent.Conn, Number: uint32(firstNumber)}), // it has been acknowledged
		quoting(wire.Header{Conn: sent.Conn, Number: sent.Number, Lane: wire.Bulk}),
		{to: address(3), data: sent.data},
		{to: sent.to},
	}
	for _, p := range forgeries {
		a.icmpError(p, device.PortClosed)
	}
	a.icmpError(sent, device.Unreachable) // routes come back
	a.sendsNothing("no error was acted on")
	want(t, "ICMP errors ignored", a.Stats.Unknown, uint64(len(forgeries)))

	a.icmpError(quoting(sent.Header), device.PortClosed)
	a.sendsOne("the error is a reason to probe", "ping")
	w.pass(icmpCheckTime-1, a.silently())
	a.peer().wantDown(nil)
	w.advance(1)
	a.peer().wantDown(errPortClosed)
}

func TestAPeerThatAnswersAnyProbeOutlivesAnICMPError(t *testing.T) {
	for lost := range icmpProbes {
		w, a, b := connected(t)
		a.peer().write("rejected")
		a.icmpError(a.sendsOne("it has a record", "stream"), device.PortClosed)
		for range lost {
			a.output()
			w.advance(icmpProbeGap)
		}
		w.run(2 * icmpCheckTime)
		b.peer().wantStream("rejected")
		wantConnected(t, a, b)
	}
}

func TestAPeersLastPacketDoesNotClearAnICMPError(t *testing.T) {
	w, a, b := connected(t)
	b.peer().write("last words")
	last := b.sendsOne("it has a record", "stream")
	a.peer().write("anyone there?")
	a.icmpError(a.sendsOne("it has a record", "stream"), device.PortClosed)
	w.advance(ackDelay)
	a.receive(last)
	w.pass(icmpCheckTime, a.silently())
	a.peer().wantDown(errPortClosed)
}

func TestAWelcomeFromASuccessorClearsAnICMPError(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	hello := a.sendsOne("dialing", "hello")
	b.receive(hello)
	a.receive(b.sendsOne("it has the key", "welcome"))
	a.icmpError(a.sendsOne("it confirms the welcome", "ping"), device.PortClosed)
	w.pass(icmpCheckTime-1, a.silently())

	b = w.start(b.addr)
	b.receive(hello)
	a.receive(b.sendsOne("it has the key", "welcome"))
	w.advance(1)
	a.peer().wantDown(nil)
	w.settle()
	wantConnected(t, a, b)
}

func TestAnICMPErrorForAGSOBatchCountsOnlyIfBatchesHaveJustArrived(t *testing.T) {
	for name, c := range map[string]struct {
		earlier, idle bool
		cause         error
	}{
		"the first batch": {},
		"after a pause":   {earlier: true, idle: true},
		"within a stream": {earlier: true, cause: errPortClosed},
	} {
		t.Run(name, func(t *testing.T) {
			w, a, _ := connected(t)
			a.gso = true
			if c.earlier {
				a.peer().writePackets(2 * minGSOBatch)
				w.run(2 * ackDelay)
			}
			if c.idle {
				w.run(gsoTrust)
			}
			a.peer().writePackets(2 * minGSOBatch)
			batch := a.output()
			want(t, "the packet is in a batch", batch[0].ViaKernel, true)
			a.icmpError(batch[0], device.PortClosed)
			w.pass(2*icmpCheckTime, a.silently())
			a.peer().wantDown(c.cause)
		})
	}
}

func TestOurOwnFreezeDoesNotEndAnICMPCheck(t *testing.T) {
	w, a, b := connected(t)
	a.peer().write("rejected")
	a.icmpError(a.sendsOne("it has a record", "stream"), device.PortClosed)
	w.now += 10 * icmpCheckTime
	a.Tick(w.now)
	w.run(icmpCheckTime)
	b.peer().wantStream("rejected")
	wantConnected(t, a, b)
}

func TestATimeOutNamesAFaultOfOurOwnHost(t *testing.T) {
	for why, reason := range map[device.ICMPError]string{device.NoRoute: "no route", device.NoSource: "own address", device.Filtered: "own firewall"} {
		_, a, _ := connected(t)
		a.peer().write("never leaves")
		wantFailure(t, a, testTimeout, reason, func() {
			for _, p := range a.output() {
				a.icmpError(p, why)
			}
		})
	}
}

func TestADialOutlastsOurOwnFirewall(t *testing.T) {
	w, a, _ := twoNodes(t)
	p := a.dial(netip.MustParseAddrPort("192.0.2.9:7400"))
	a.icmpError(a.sendsOne("dialing", "hello"), device.Filtered)
	p.wantDown(nil)
	w.pass(testTimeout+3*maxSweepGap, a.silently())
	if p.down == nil || !strings.Contains(p.down.Error(), "own firewall") {
		t.Errorf("the dial's failure is %v", p.down)
	}
}
