package link

import "testing"

func withKey(key Key) option { return func(c *Config) { c.Key = key } }

func (n *node) setKeys(keys ...Key) {
	if err := n.SetKeys(keys); err != nil {
		n.net.t.Fatal(err)
	}
}

func TestARestartedStationResetsConnectionsUnderEachOfItsKeys(t *testing.T) {
	keys := []Key{{1}, {2}, {3}, {4}, {5}}
	for _, key := range keys {
		w := newNetwork(t)
		a, b := w.start(address(1), withKey(key)), w.start(address(2))
		b.setKeys(keys...)
		a.dial(b.addr)
		w.settle()
		wantConnected(t, a, b)
		w.start(b.addr).setKeys(keys...)
		a.peer().write("lost")
		w.run(testTimeout / 2)
		a.peer().wantDown(errReset)
	}
}

func TestAHalfOpenConnectionEndsWithItsKey(t *testing.T) {
	w, a, b := twoNodes(t)
	a.dial(b.addr)
	b.receive(a.sendsOne("dialing", "hello"))
	welcome := b.sendsOne("it has the key", "welcome")
	b.setKeys(Key{2})
	a.receive(welcome)
	w.run(2 * lastHelloRetry)
	want(t, "connections", b.Len(), 0)
	a.peer().wantDown(ErrWrongKey)
}

func TestSimultaneousDialsWithDifferentKeysMakeTwoConnections(t *testing.T) {
	w, a, b := twoNodes(t)
	a.setKeys(Key{1}, Key{2})
	b.setKeys(Key{2}, Key{1})
	a.dial(b.addr)
	b.dial(a.addr)
	w.run(2 * lastHelloRetry)
	for _, n := range []*node{a, b} {
		opened := map[Key]bool{}
		for c := range n.conns.all.All() {
			opened[c.key.secret] = c.state == open
		}
		want(t, "both keys have a connection", n.Len() == 2 && opened[Key{1}] && opened[Key{2}], true)
	}
}
