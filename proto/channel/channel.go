// Package channel is the seam between the message layer and whatever carries its
// records reliably: a connection across the network, or a pipe in memory.
//
// A channel has two lanes. Records arrive once and in order. The bytes of a
// transfer arrive at least once, in any order, and never hold up a record.
package channel

import "errors"

// ErrNobody is the cause of a channel that fails to open because its address has no endpoint.
var ErrNobody = errors.New("nobody listens on that port; check the address, and start the peer first")

// A Channel is the sending side. None of its methods calls the Handler.
type Channel interface {
	// Open starts connecting, unless that has begun. Nothing may be written before
	// Handler.Opened.
	Open()

	// MaxRecord returns the size of the largest record.
	MaxRecord() int

	// Full reports that enough is queued. Writing still succeeds, so that answers
	// never wait for room, but payload should wait for Handler.Writable.
	Full() bool

	// Reserve lends room for at least size bytes of records, until Commit.
	Reserve(size int) []byte

	// Commit queues the first n bytes of the room, and returns the position after them.
	Commit(n int, when Urgency) Position

	// Adopt is Reserve and Commit for a record that is already in buffer[start:end],
	// with start at least Headroom. It keeps buffer, and returns another of that size.
	Adopt(buffer []byte, start, end int, when Urgency) ([]byte, Position)

	// Confirmed returns the position up to which the far handler has consumed the records.
	Confirmed() Position

	// StartTransfer sends data, which is not empty, to the far handler under the
	// name id. It may read data until StopTransfer.
	StartTransfer(id uint64, data []byte) Transfer

	// StopTransfer ends a transfer, whether or not it has all arrived.
	StopTransfer(Transfer)

	// Close ends the channel, and the calls to its handler. With linger, it tries
	// for a short while to deliver the records that are queued.
	Close(linger bool)
}

// An EarlySender is a Channel on which a round trip is dear, so that it pays to send a transfer unasked.
type EarlySender interface {
	// StartEarlyTransfer is StartTransfer for a transfer that the records written so far announce.
	// Its bytes leave after those records. Any that overtake them get the verdict Later.
	StartEarlyTransfer(id uint64, data []byte) Transfer
	// UnsentBulk returns how many bytes of the transfers have yet to be sent for the first time.
	UnsentBulk() int
}

// Headroom is how much a channel may put before a record that it adopts.
const Headroom = 64

// A Position counts the bytes of records. It only grows.
type Position uint64

// A Transfer is the sender's name for a running transfer. It is never zero.
type Transfer uint64

// Urgency says whether a record may wait for others to share its packet.
type Urgency bool

// The urgencies.
const (
	Now  Urgency = true
	Soon Urgency = false
)

// A Handler is the receiving side. Its methods may call the Channel.
type Handler interface {
	// Opened says that the channel can be written.
	Opened()

	// Consume takes the whole records at the start of b, and returns their size.
	// The rest is offered again when there is more.
	Consume(b []byte) int

	// Landing says what to do with size bytes for a transfer, before they are known
	// to be authentic. It changes nothing. For Direct and Verified, it returns their place.
	Landing(id, offset uint64, size int) ([]byte, Landing)

	// Landed says that authentic bytes are in the place that Landing just gave, or in a first part of it.
	Landed(id, offset uint64, size int)

	// Writable says that the channel is no longer Full.
	Writable()

	// Waiting reports whether an operation waits on the peer, so that its death
	// should be noticed soon.
	Waiting() bool

	// Down says that the channel has failed. It is the last call, and after it
	// only Confirmed may be called.
	Down(cause error)
}

// A Landing is a verdict on bytes for a transfer.
type Landing uint8

// The verdicts.
const (
	// Discard is for bytes that have arrived before, or are no longer wanted.
	Discard Landing = iota
	// Direct names a place that holds nothing yet, so a forged packet may overwrite it.
	Direct
	// Verified names a place that only authentic bytes may touch.
	Verified
	// Later is for bytes that cannot be placed now. They are offered again, or sent again.
	Later
)
