// Package job adds to the message layer what only a parallel job needs. Its ranks are a
// fixed set of peers that depend on each other, and they end together.
//
// A receive from AnyPeer normally outlasts any peer. In a job it fails when a rank is lost,
// and when every other rank has retired, since its message can then never come.
package job

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/msg"
)

var errNoSenders = fmt.Errorf("%w: every other rank waits in Close; after an error, a rank should call Abort instead", msg.ErrPeerClosed)

// A Job is one rank's view of the others. It is the msg.Observer of the rank's engine.
type Job struct {
	messages *msg.Engine
	size     int

	retired        int   // how many of the other ranks have retired
	lost           error // the first loss of a rank
	connectedToAll bool
}

// New makes the peers 0 to size-1 the ranks of a job. One of them is the engine itself. A rank
// may connect to other endpoints too, whose fate means nothing to the job.
func New(messages *msg.Engine, size int) *Job {
	j := &Job{messages: messages, size: size}
	messages.Observe(j)
	// The job cannot end without a rank that stalls, so no receive gains by turning to another.
	messages.KeepMatches()
	return j
}

func (j *Job) isRank(peer int) bool { return 0 <= peer && peer < j.size }

// PeerDeparted implements msg.Observer.
func (j *Job) PeerDeparted(peer int, cause error) {
	if j.isRank(peer) && j.lost == nil && errors.Is(cause, msg.ErrPeerLost) {
		j.lost = cause
		j.messages.FailAnyPeer(cause, func(*msg.Op) bool { return true })
	}
}

// PeerRetired implements msg.Observer.
func (j *Job) PeerRetired(peer int) {
	if !j.isRank(peer) {
		return
	}
	j.retired++
	if j.messages.WaitsForAnyPeer() {
		j.connectToAll()
	}
}

// AdmitAnyPeer implements msg.Observer.
func (j *Job) AdmitAnyPeer() error {
	if j.lost == nil && j.retired > 0 {
		j.connectToAll()
	}
	return j.lost
}

// connectToAll is needed because a rank can say only over a connection that it has retired.
func (j *Job) connectToAll() {
	if j.connectedToAll {
		return
	}
	j.connectedToAll = true
	for rank := range j.size {
		j.messages.Dial(rank)
	}
}

// ExplainUnknown implements msg.Observer.
func (j *Job) ExplainUnknown(peer int) error {
	return fmt.Errorf("%w %d: the ranks of this job are 0 to %d", msg.ErrUnknownPeer, peer, j.size-1)
}

// ExplainDial implements msg.Observer.
func (j *Job) ExplainDial(peer int, addr string, cause error) error {
	if !j.isRank(peer) || !errors.Is(cause, channel.ErrNobody) {
		return nil
	}
	return fmt.Errorf("%w: rank %d (%s) has ended without waiting for the others in Close%.0w", msg.ErrPeerLost, peer, addr, cause)
}

// NoSendersLeft reports whether receives from AnyPeer wait for which only this rank can send.
// A nil Job has no such receives.
func (j *Job) NoSendersLeft() bool {
	return j != nil && j.retired > 0 && j.retired == j.size-1 && j.messages.WaitsForAnyPeer()
}

// FailWithoutSenders fails those of them whose result the program seeks. For the others,
// the program may still be computing what it will send to itself.
func (j *Job) FailWithoutSenders(sought func(*msg.Op) bool) {
	j.messages.FailAnyPeer(errNoSenders, sought)
}

// Drain starts waiting until all that was started for any peer has arrived, but for the
// messages that no receive has matched. So it never waits for a peer's program.
func (j *Job) Drain() (ops []*msg.Op) {
	for peer := range j.messages.Unsettled() {
		ops = append(ops, j.messages.FlushMatched(peer))
	}
	return ops
}

// Retire tells the peers that this rank will send and receive no more messages, but for
// those of the closing barrier, so that none waits for one. Registered memory is still served.
// It does nothing while a send has yet to be written, since that would be cut off.
func (j *Job) Retire() {
	if !j.messages.HasUnwrittenSends() {
		j.messages.Retire()
	}
}
