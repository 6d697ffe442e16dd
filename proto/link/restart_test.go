package link

import "testing"

func TestARestartedPeerResetsTheConnection(t *testing.T) {
	w, a, b := connected(t)
	b = w.start(b.addr)
	a.peer().write("anyone there?")
	b.receive(a.sendsOne("it has a record", "stream"))
	a.receive(b.sendsOne("it does not know the connection", "reset"))
	a.peer().wantDown(errReset)
	a.sendsNothing("a reset is never answered")
	want(t, "buffers", a.Buffers(), 0)
	a.dial(b.addr)
	w.settle()
	wantConnected(t, a, b)
}

func TestARestartedPeerReplacesTheConnection(t *testing.T) {
	for dialer, name := range []string{"the initiator", "the responder"} {
		t.Run(name, func(t *testing.T) {
			w, _, _ := connected(t, func(c *Config) { c.MaxPeers = 2 })
			survivor := w.nodes[1-dialer]
			old, restarted := survivor.peer(), w.start(w.nodes[dialer].addr)
			restarted.dial(survivor.addr)
			survivor.receive(restarted.sendsOne("dialing", "hello"))
			old.wantDown(nil)
			w.settle()
			old.wantDown(errReplaced)
			wantConnected(t, survivor, restarted)
		})
	}
}

func TestForgedResetsAreIgnored(t *testing.T) {
	w, a, b := connected(t)
	a.peer().write("bait")
	bait := a.sendsOne("it has a record", "stream")
	resetBy := func(n *node) packet {
		n.receive(bait)
		return n.sendsOne("it does not know the connection", "reset").comingFrom(b.addr)
	}
	a.receive(resetBy(w.start(address(3))))
	a.receive(resetBy(w.start(address(4), func(c *Config) { c.Name, c.Key = b.config.Name, secret{2} })))
	want(t, "resets under another name or key", a.Stats.Forged, 2)

	b.receive(bait.damaged())
	b.sendsNothing("the token of a live connection is never given away")

	genuine := resetBy(w.start(b.addr))
	a.receive(genuine.comingFrom(address(3)))
	for bit := 8; bit < 8*len(genuine.data); bit++ {
		a.receive(genuine.flipped(bit))
	}
	a.peer().wantDown(nil)
	a.receive(genuine)
	a.peer().wantDown(errReset)
}

func TestAConnectionThatThePeerHasGivenUpIsResetWhenItDialsAgain(t *testing.T) {
	for name, maxPeers := range map[string]int{"with room": 8, "at MaxPeers": 1} {
		t.Run(name, func(t *testing.T) {
			w, a, b := connected(t, func(c *Config) { c.MaxPeers = maxPeers })
			old := b.peer()
			a.peer().remove()
			a.dial(b.addr)
			w.run(firstHelloRetry)
			old.wantDown(errReset)
			wantConnected(t, a, b)
		})
	}
}
