package link

import (
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

func wantEmpty(t testing.TB, n *node) {
	t.Helper()
	want(t, "connections, ids, addresses, timers, ready, held, stashed and buffers",
		[8]int{n.Len(), len(n.conns.byID), len(n.conns.byAddr), n.timers.Len(),
			n.queue.ready.Len(), n.queue.held.Len(), n.segments.stashed, n.Buffers()}, [8]int{})
}

func TestClosingDeliversTheLastRecordsThroughLoss(t *testing.T) {
	w, a, b := connected(t)
	a.peer().write("goodbye")
	a.peer().Close(true)
	want(t, "found while it lingers", a.openTo(b), nil)
	a.sendsOne("it lingers, and this is lost", "stream")
	w.run(initialPTO)
	b.peer().wantStream("goodbye")
	wantEmpty(t, a)
}

func TestClosingStillSendsWhatItOwes(t *testing.T) {
	_, a, b := connected(t)
	position := b.peer().write("goodbye")
	a.receive(b.sendsOne("it has a record", "stream"))
	a.peer().write("never sent")
	a.peer().Close(false)
	b.receive(a.sendsOne("the peer should not linger in vain", "ack"))
	want(t, "confirmed", b.peer().Confirmed(), position)
	wantEmpty(t, a)
}

func TestAClosingConnectionCallsNoHandler(t *testing.T) {
	w, a, b := connected(t)
	a.peer().write("goodbye")
	a.peer().Close(true)
	b.peer().write("too late")
	b.peer().transfer(a.peer(), 1, 1)
	a.receive(b.output()...)
	w.pass(linger-1, func() { a.output() })
	want(t, "connections while it lingers", a.Len(), 1)
	w.advance(1)
	wantEmpty(t, a)
	a.peer().wantStream("")
	a.peer().wantDown(nil)
	want(t, "ranges filled", len(a.peer().buffers[1].filled), 0)
}

func TestClosingEndsADial(t *testing.T) {
	w, a, b := twoNodes(t)
	p := a.dial(b.addr)
	b.receive(a.sendsOne("dialing", "hello"))
	p.Close(true)
	a.receive(b.sendsOne("the hello is good", "welcome"))
	w.advance(lastHelloRetry)
	a.sendsNothing("it has given up")
	wantEmpty(t, a)
}

// occupy leaves a buffer in every place where a's connection can keep one.
func occupy(a, b *node) (sent packet) {
	p := a.peer()
	a.receive(b.peer().craftStream(p.in.next+1, []byte("stashed")))
	p.transfer(b.peer(), 1, 1)
	p.transfer(b.peer(), 2, 2*p.window())
	p.writePackets(2 * p.window())
	sent = a.output()[0]
	a.net.advance(initialPTO) // moves content to the queues of what is lost
	p.commit("held", channel.Soon)
	return sent
}

func TestEveryEndReturnsAllBuffers(t *testing.T) {
	for name, end := range map[string]func(a *node, sent packet){
		"close":      func(a *node, _ packet) { a.peer().Close(false) },
		"linger":     func(a *node, _ packet) { a.peer().Close(true) },
		"ICMP error": func(a *node, sent packet) { a.icmpError(sent, device.PortClosed) },
		"timeout":    func(*node, packet) {},
	} {
		t.Run(name, func(t *testing.T) {
			w, a, b := connected(t)
			confirmed := a.peer().Confirmed()
			end(a, occupy(a, b))
			w.pass(2*testTimeout, func() { a.output() })
			wantEmpty(t, a)
			want(t, "confirmed", a.peer().Confirmed(), confirmed)
			want(t, "the deadline", a.Deadline(), Never)
		})
	}
}

func TestAPeerThatAcknowledgesNoAnswersIsDropped(t *testing.T) {
	_, a, b := connected(t)
	a.peer().write("unacknowledged")
	a.peer().out.end += maxBacklog // as if that much had been written
	a.receive(b.peer().craft(wire.Header{}, pingFrame))
	a.peer().wantDown(errBacklog)
	wantEmpty(t, a)
}

// openTo returns the node's oldest open connection to another, or nil.
func (n *node) openTo(other *node) *Conn {
	return n.conns.byAddr.Find(other.addr, func(c *Conn) bool { return c.state == open })
}
