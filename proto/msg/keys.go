package msg

import (
	"fmt"

	"github.com/xnic-net/xnic/proto/wire"
)

// KeyOf returns the key of a peer's channel. It reports false if that has never opened, or the number names no peer.
func (e *Engine) KeyOf(peer int) (wire.KeyID, bool) {
	p := e.peers.byNumber[peer]
	if p == nil || !p.writable {
		return wire.KeyID{}, false
	}
	return p.Key, true
}

// LivePeers returns the peers that have not departed, oldest first.
func (e *Engine) LivePeers() (live []*Peer) {
	for p := range e.peers.all() {
		if p.gone == nil {
			live = append(live, p)
		}
	}
	return live
}

// Demote says that the endpoint no longer dials with the peer's key. It tells the
// peer, which may use the same connection for work of its own.
func (p *Peer) Demote() {
	if p.writable && !p.demoted {
		p.control(wire.RecordSupersede)
	}
	p.demoted = true
}

// Superseded reports whether new work for the peer's address is to go to another connection. It stays while this
// endpoint dials with the same key: a dial would gain nothing, and through a node manager it would end this connection.
func (p *Peer) Superseded() bool { return p.demoted && p.Key != p.engine.DialKey }

// EndForKey says goodbye to a peer whose key the endpoint no longer has. Its messages stay, to be received.
func (p *Peer) EndForKey() {
	p.goodbye(wire.ReasonKeyRemoved, p.errorf(ErrPeerClosed, p.keyRemoved("this endpoint has")))
}

func (p *Peer) keyRemoved(who string) error {
	return fmt.Errorf("%s removed the connection's key, whose id is %x; connect again with a key that both ends hold%.0w", who, p.Key, ErrKeyRemoved)
}
