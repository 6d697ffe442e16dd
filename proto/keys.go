package proto

import (
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

// SetKeys replaces the keys: the stack dials with the first, and accepts all. It ends the peers and trunks whose
// key is gone, and demotes the peers that it has dialed with a key that is no longer the first.
// The owner gives Local and Manager the same keys, before it next calls the stack.
func (s *Stack) SetKeys(keys []link.Key) error {
	if err := s.Link.SetKeys(keys); err != nil {
		return err
	}
	s.Messages.DialKey = s.Link.DialKey()
	for _, p := range s.Messages.LivePeers() {
		switch {
		case s.Messages.Gone(p.Number()): // An earlier peer's end has taken it along.
		case p == s.self:
			p.Key = s.Link.DialKey()
		case p.Key == wire.KeyID{}: // It has not been dialed yet.
		case !s.Link.HasKey(p.Key):
			p.EndForKey()
		case p.Key != s.Link.DialKey() && s.remoteOf(p.Number()).dialed:
			p.Demote()
		}
	}
	for t := range s.trunks.All() {
		if !s.Link.HasKey(t.Conn.Key()) {
			t.Close()
			t.Handler.Down(msg.ErrKeyRemoved)
		}
	}
	return nil
}
