package xnic

import (
	"context"
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/msg"
)

// AnyTag in a receive fits a message with any tag. No message may carry it.
const AnyTag = msg.AnyTag

// MaxSpace is the highest matching space. Those above it carry a job's own messages.
const MaxSpace = msg.MaxSpace

var errReservedSpace = fmt.Errorf("%w: a Space above MaxSpace is reserved", ErrInvalid)

// An Envelope addresses a message in full.
type Envelope struct {
	Peer int
	Tag  uint64
	// Space keeps libraries apart: only a receive for the same space fits the message.
	// Send and Recv use space zero.
	Space uint32
	// Confirm has the send complete only once the message has reached the peer's endpoint.
	// Unlike a Flush, it does not wait for earlier messages to be received.
	Confirm bool
	// Synchronous has the send complete only once a receive has taken the message, or Drop has.
	Synchronous bool
	// Data travels with the message to Status.Data, and plays no part in matching.
	Data uint64
}

// A Match says in full which messages a receive fits.
type Match struct {
	Peer   int    // or AnyPeer
	Tag    uint64 // or AnyTag
	Ignore uint64 // the bits of the tag that may differ
	Space  uint32
}

// A Status describes the message of a finished operation.
type Status struct {
	Peer  int
	Tag   uint64
	Len   int // of the whole message, even if it was truncated
	Space uint32
	Data  uint64
	Claim Claim  // from StartClaim only
	Loan  Loan   // from StartRecvLoan only
	Value uint64 // from a remote atomic only: what the word held
}

func (s *Status) set(from *msg.Status) {
	s.Peer = from.Peer
	s.Tag = from.Tag
	s.Len = from.Len
	s.Space = from.Space
	s.Data = from.Data
	s.Claim = Claim(from.Claim)
	s.Loan = Loan(from.Loan)
	s.Value = from.Value
}

// A Claim stands for a message that no receive can match any more. It holds the
// message until StartRecvClaimed, Drop, or the eviction of its peer. The zero Claim is none.
type Claim uint64

// Send sends data to peer, and returns when data may be reused. If ctx has ended, it sends
// nothing. If ctx ends meanwhile, the send is canceled.
//
// While other goroutines are about to use the endpoint, or more messages wait for the last Recv,
// the message may be held back for some microseconds to share a packet with the next.
func (e *Endpoint) Send(ctx context.Context, peer int, tag uint64, data []byte) (err error) {
	if err := ctx.Err(); err != nil {
		return notSent(err)
	}
	to := msg.Envelope{Peer: peer, Tag: tag}
	e.driver.Lock()
	to.More = e.driver.OthersFollow()
	if e.messages.SendNow(to, data) {
		e.driver.SentBlocking(to.More)
	} else {
		err = e.complete(ctx, e.messages.Send(to, data), nil)
	}
	e.driver.Unlock()
	return err
}

// Recv receives the oldest message from peer with tag into buf. With AnyPeer, the peers
// that have such a message take turns.
//
// No message is lost when ctx ends. If ctx has ended, or ends before a message has matched, Recv
// returns its error at once. After the match, Recv finishes the message as long as bytes keep
// arriving. It returns the error of ctx if they stop for about 250 ms, or if a slow sender holds
// a receive from AnyPeer that another peer's message waits for. The message then waits for
// another receive, and buf may hold a part of it.
//
// If a peer leaves, stalls or is slow in mid-message, a receive from AnyPeer takes another peer's
// message, except in a [Job]. Bytes of the first message may then remain in buf beyond Status.Len.
//
// ErrTruncated and ErrAborted concern one message, from Status.Peer, so a server carries on after them.
func (e *Endpoint) Recv(ctx context.Context, peer int, tag uint64, buf []byte) (status Status, err error) {
	if err := ctx.Err(); err != nil {
		return Status{Peer: peer, Tag: tag}, err
	}
	var inline msg.Status
	e.driver.Lock()
	if e.driver.RecvInline(peer, tag, buf, &inline) {
		status.set(&inline)
	} else {
		err = e.completeRecv(ctx, e.messages.BlockingRecv(msg.Match{Peer: peer, Tag: tag}, buf), &status)
	}
	e.driver.Unlock()
	return status, err
}

// completeRecv waits for a receive that no Request stands for, and lets it expire if ctx ends.
func (e *Endpoint) completeRecv(ctx context.Context, op *msg.Op, status *Status) error {
	if op.Done() {
		e.driver.Received()
		return e.collect(op, status)
	}
	r := e.request(op)
	done, err := e.await(ctx, r, progress.Never, status)
	if done {
		return err
	}
	e.messages.Expire(op)
	_, err = e.await(context.Background(), r, progress.Never, status)
	if errors.Is(err, ErrCanceled) {
		return ctx.Err()
	}
	return err
}

// A Backlog is what waits at this endpoint for one peer.
type Backlog struct {
	// Sends counts the sends and remote accesses that have not completed, and the completed
	// sends that were copied because the peer had no room. Bytes is their total size.
	Sends int
	Bytes int
}

// Backlog returns what waits for a peer. It grows while the peer does not receive, once the
// peer's MaxUnexpected is used up, so a publisher can tell which subscriber to skip or evict.
func (e *Endpoint) Backlog(peer int) Backlog {
	e.driver.Lock()
	defer e.driver.Unlock()
	return Backlog(e.messages.Backlog(peer))
}

// StartSend starts sending data to peer, and never blocks. Any error comes from the
// Request, which owns data until it has finished.
//
// A message that follows another to the same peer, with no wait between, may be held
// back to share a packet and a system call with the next: until 16 packets are full,
// anyone waits, tests or polls, or at most 2 ms have passed. Once a program has computed
// after its sends, xnic stops holding those that it is likely to leave behind.
func (e *Endpoint) StartSend(peer int, tag uint64, data []byte) Request {
	return e.StartSendTo(Envelope{Peer: peer, Tag: tag}, data)
}

// StartSendTo is StartSend with a full envelope.
func (e *Endpoint) StartSendTo(to Envelope, data []byte) Request {
	if to.Space > MaxSpace {
		return e.refuse(errReservedSpace)
	}
	e.driver.Lock()
	r := e.sendStarted(to.Peer, e.messages.Send(to.internal(e.driver.MoreFollows(to.Peer)), data))
	e.driver.Unlock()
	return r
}

func (to *Envelope) internal(more bool) msg.Envelope {
	return msg.Envelope{
		Peer: to.Peer, Tag: to.Tag, Space: to.Space, Confirm: to.Confirm, Synchronous: to.Synchronous, Data: to.Data, More: more,
	}
}

// TrySend sends a short message if the send can complete at once, and so needs no Request. The
// message may be held back as with StartSend. If TrySend reports false it has done nothing;
// StartSendTo then queues the message or says what is wrong.
func (e *Endpoint) TrySend(to Envelope, data []byte) (sent bool) {
	if to.Space > MaxSpace {
		return false
	}
	e.driver.Lock()
	sent = e.messages.SendNow(to.internal(e.driver.MoreFollows(to.Peer)), data)
	if sent {
		e.driver.Sent(to.Peer)
	}
	e.driver.Unlock()
	return sent
}

// StartRecv starts receiving into buf, and never blocks. Any error comes from the
// Request, which owns buf until it has finished.
func (e *Endpoint) StartRecv(peer int, tag uint64, buf []byte) Request {
	return e.StartRecvMatch(Match{Peer: peer, Tag: tag}, buf)
}

// StartRecvMatch is StartRecv with a mask and a space.
func (e *Endpoint) StartRecvMatch(m Match, buf []byte) Request {
	if m.Space > MaxSpace {
		return e.refuse(errReservedSpace)
	}
	e.driver.Lock()
	r := e.started(e.messages.Recv(msg.Match(m), buf))
	e.driver.Unlock()
	return r
}

// StartProbe starts waiting for a message that fits m. The Status describes the
// message, which stays where it is.
func (e *Endpoint) StartProbe(m Match) Request {
	if m.Space > MaxSpace {
		return e.refuse(errReservedSpace)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.started(e.messages.Probe(msg.Match(m)))
}

// StartClaim is StartProbe, but sets the message aside under Status.Claim. It lets
// a server learn a message's length before it finds a buffer.
func (e *Endpoint) StartClaim(m Match) Request {
	if m.Space > MaxSpace {
		return e.refuse(errReservedSpace)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.started(e.messages.Claim(msg.Match(m)))
}

// StartRecvClaimed starts receiving a claimed message into buf.
func (e *Endpoint) StartRecvClaimed(claim Claim, buf []byte) Request {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.started(e.messages.RecvClaimed(msg.Claim(claim), buf))
}

// Drop discards a claimed message. Its send succeeds, and moves no more payload.
func (e *Endpoint) Drop(claim Claim) { e.StartRecvClaimed(claim, nil).Abandon() }
