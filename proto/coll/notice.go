package coll

import (
	"slices"

	"github.com/xnic-net/xnic/proto/msg"
)

// A notice says that a rank's group has failed, and which call is the first that the rank
// has not made. Its program may never make that one, so the others must not wait for it.
type notice struct {
	tag uint64
	who blame
}

// noticeReach is more calls than a rank can be ahead of another, and far less than lies
// between the tags of two groups.
const noticeReach = 1 << 32

// covers reports whether a tag is that of the notice's call, or of a later one of its group.
// Tags count modulo msg.NoticeBit.
func (n notice) covers(tag uint64) bool { return (tag-n.tag)&^msg.NoticeBit < noticeReach }

// takesNotices is false for a group in another space, where the message layer knows none.
func (g *Group) takesNotices() bool { return g.Space == msg.CollectiveSpace }

// Notice takes the status of a message whose tag has msg.NoticeBit. It does not call the
// message layer.
func (x *Executor) Notice(status *msg.Status) {
	n := notice{status.Tag &^ msg.NoticeBit, blame(status.Data) | blamed}
	if x.noticeFor(n.tag) != 0 {
		return // an earlier notice covers all that this one does
	}
	x.notices = append(slices.DeleteFunc(x.notices, func(old notice) bool { return n.covers(old.tag) }), n)
	for r := x.running.Front(); r != nil; r = r.place.Next() {
		if r.group.takesNotices() && n.covers(r.tag) {
			r.noticed = n.who
			r.Wake()
		}
	}
}

// noticeFor returns the blame of a notice that covers a call, or zero.
func (x *Executor) noticeFor(tag uint64) blame {
	for _, n := range x.notices {
		if n.covers(tag) {
			return n.who
		}
	}
	return 0
}

// notify tells the ranks of a group that has just failed, unless one of them has told all.
// failed is the tag of the call that did it.
func (x *Executor) notify(g *Group, failed uint64) {
	next := g.tag(g.calls + 1)
	if g.blame == blameOn(g.Rank, causeMismatch) {
		next = failed // the others may follow another plan, and wait for messages that ours lacks
	}
	if !g.takesNotices() || x.noticeFor(next) != 0 {
		return
	}
	for rank, peer := range g.Peers {
		if rank != g.Rank {
			x.tell(msg.Envelope{Peer: peer, Tag: next | msg.NoticeBit, Space: g.Space, Data: uint64(g.blame)})
		}
	}
}

// tell sends an empty message at once, and does not wait for it.
func (x *Executor) tell(to msg.Envelope) {
	x.Messages.Detach(x.Messages.Send(to, nil))
}
