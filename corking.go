package xnic

import "github.com/xnic-net/xnic/proto/msg"

// corking guesses whether more messages will follow one that is being sent, so that it may
// wait to share a packet with them. They are likely to if it follows another to the same peer
// and nobody has waited in between.
type corking struct {
	waits uint64
	// lastSend holds the count of waits at the last send to a peer. Peers whose numbers
	// collide only cost each other the guess.
	lastSend [64]corkedSend
}

type corkedSend struct {
	peer  int
	waits uint64 // plus one, so that the zero value stands for no send
}

func (c *corking) moreFollows(peer int) bool {
	last := &c.lastSend[uint(peer)%uint(len(c.lastSend))]
	this := corkedSend{peer, c.waits + 1}
	more := *last == this
	*last = this
	return more
}

// waited ends every burst of sends, and lets go of the messages that were held back.
func (d *driver) waited() {
	d.corking.waits++
	d.stack.Uncork()
}

func (d *driver) envelope(to Envelope) msg.Envelope {
	return msg.Envelope{Peer: to.Peer, Tag: to.Tag, Space: to.Space, Confirm: to.Confirm, Data: to.Data, More: d.corking.moreFollows(to.Peer)}
}

func (d *driver) remote(at Remote) msg.Remote {
	return msg.Remote{Peer: at.Peer, Handle: at.Handle, Offset: at.Offset, More: d.corking.moreFollows(at.Peer)}
}
