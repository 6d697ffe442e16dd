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

// EndForKey says goodbye to a peer whose key the endpoint no longer has. Its messages stay, to be received.
func (p *Peer) EndForKey() {
	p.goodbye(wire.ReasonKeyRemoved, p.errorf(ErrPeerClosed, p.keyRemoved("this endpoint has")))
}

func (p *Peer) keyRemoved(who string) error {
	return fmt.Errorf("%s removed the connection's key, whose id is %x; connect again with a key that both ends hold%.0w", who, p.Key, ErrKeyRemoved)
}
