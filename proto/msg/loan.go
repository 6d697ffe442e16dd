package msg

import (
	"fmt"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// Packets describes the packets of the endpoint's own device, for loans.
type Packets struct {
	// Buffer is the size that Channel.Adopt takes, and Short that of the largest short message.
	Buffer, Short int
	// Keep holds the frame that payload lies in. It returns nil if that is no frame
	// of the device's, or if too many are held.
	Keep func(payload []byte) device.Hold
}

// A Loan stands for a buffer that the caller has borrowed. Zero is none.
type Loan uint64

// A buffer holds one short message, in memory of its own or in the frame that brought it.
type buffer struct {
	bytes  []byte
	memory []byte
	hold   device.Hold
}

// payloadAt leaves room before a message for its record's head, and the packet's.
const payloadAt = channel.Headroom + wire.ShortOverhead

var errStaleLoan = fmt.Errorf("%w: the loan has been returned or sent", ErrInvalid)

func (e *Engine) newBuffer() *buffer {
	b := e.buffers.Get()
	if b.memory == nil {
		b.memory = make([]byte, e.packets.Buffer)
	}
	b.bytes = b.memory[payloadAt:][:e.packets.Short:e.packets.Short]
	return b
}

func (e *Engine) freeBuffer(b *buffer) {
	if b.hold != nil {
		b.hold.Release()
	}
	b.bytes, b.hold = nil, nil
	e.buffers.Put(b)
}

// Borrow lends a buffer in which to build a short message.
func (e *Engine) Borrow() (Loan, []byte) {
	b := e.newBuffer()
	return Loan(e.loans.Add(b)), b.bytes
}

// LoanBytes returns the memory of a loan, or nil if it has ended.
func (e *Engine) LoanBytes(loan Loan) []byte {
	if b := e.loans.Get(slot.ID(loan)); b != nil {
		return b.bytes
	}
	return nil
}

// Return ends a loan, unless it has ended.
func (e *Engine) Return(loan Loan) {
	if b := e.loans.Get(slot.ID(loan)); b != nil {
		e.loans.Remove(slot.ID(loan))
		e.freeBuffer(b)
	}
}

// SendLoan starts sending the first size bytes of a loan, and ends the loan.
func (e *Engine) SendLoan(to Envelope, loan Loan, size int) *Op {
	op, b := e.newSend(&to, nil), e.loans.Get(slot.ID(loan))
	e.loans.Remove(slot.ID(loan))
	switch op.buffer = b; {
	case b == nil:
		op.err = errStaleLoan
	case size < 0 || size > len(b.bytes):
		op.err = fmt.Errorf("%w: %d bytes of a loan that has %d", ErrInvalid, size, len(b.bytes))
	default:
		op.buf, op.status.Len = b.bytes[:size], size
	}
	return e.launch(op)
}

// adopt gives the channel the memory that a message was built in, with its record's
// head put before it, and takes other memory in exchange.
func (p *Peer) adopt(to *Envelope, b *buffer, size int) {
	start := payloadAt + size - wire.ShortLen(to.Space, to.Data, size)
	wire.PutShortHead(b.memory[start:], to.Tag, to.Space, to.Data, size)
	b.memory, p.sentUpTo = p.channel.Adopt(b.memory, start, payloadAt+size, urgency(to.More))
	p.sent++
	p.engine.stats.ShortSent++
	p.engine.stats.SentInPlace++
}

// RecvLoan starts receiving the oldest message that fits m as Status.Loan.
func (e *Engine) RecvLoan(m Match) *Op { return e.post(e.newOp(kindLend, nil), m) }

// WantsFrames reports whether a receive waits that could be lent a frame.
func (e *Engine) WantsFrames() bool { return e.borrowers > 0 }

// lendFrame finishes a receive with the frame that its message is in, if it can.
func (e *Engine) lendFrame(op *Op, payload []byte) bool {
	if len(payload) > e.packets.Short { // an eager message, whose head is the shorter, may fit a packet
		return false
	}
	hold := e.packets.Keep(payload)
	if hold == nil {
		return false
	}
	op.buffer = e.buffers.Get()
	op.buffer.bytes, op.buffer.hold = payload[:len(payload):len(payload)], hold
	e.stats.ReceivedInPlace++
	return true
}

// settleBuffer lends a finished receive's buffer to the caller, and frees any other.
func (e *Engine) settleBuffer(op *Op, err error) {
	b := op.buffer
	if op.buffer = nil; op.kind != kindLend || err != nil && err != ErrTruncated { //nolint:errorlint // never wrapped here
		e.freeBuffer(b)
		return
	}
	b.bytes = b.bytes[:min(len(b.bytes), op.status.Len)]
	op.status.Loan = Loan(e.loans.Add(b))
}
