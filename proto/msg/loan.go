package msg

import (
	"fmt"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/pool"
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

// A loanTable owns the buffers for short messages, and the names of those that the caller has.
type loanTable struct {
	packets Packets
	buffers pool.Pool[buffer]
	lent    slot.Table[buffer]
}

func (t *loanTable) newBuffer() *buffer {
	b := t.buffers.Get()
	if b.memory == nil {
		b.memory = make([]byte, t.packets.Buffer)
	}
	b.bytes = b.memory[payloadAt:][:t.packets.Short:t.packets.Short]
	return b
}

// keepFrame returns a buffer that is the frame which payload lies in, or nil if that cannot be kept.
func (t *loanTable) keepFrame(payload []byte) *buffer {
	// An eager message has the shorter head, so it may fit a packet and still be too long for a loan.
	if len(payload) > t.packets.Short {
		return nil
	}
	hold := t.packets.Keep(payload)
	if hold == nil {
		return nil
	}
	b := t.buffers.Get()
	b.bytes = payload[:len(payload):len(payload)]
	b.hold = hold
	return b
}

func (t *loanTable) free(b *buffer) {
	if b.hold != nil {
		b.hold.Release()
	}
	*b = buffer{memory: b.memory}
	t.buffers.Put(b)
}

// end ends a loan, and returns its buffer or nil.
func (t *loanTable) end(loan Loan) *buffer {
	b := t.lent.Get(slot.ID(loan))
	t.lent.Remove(slot.ID(loan))
	return b
}

// settle takes an operation's buffer from it. That of a receive with a message is lent to the caller.
func (t *loanTable) settle(op *Op, err error) {
	b := op.buffer
	op.buffer = nil
	hasMessage := err == nil || err == ErrTruncated //nolint:errorlint // never wrapped here
	if op.kind != kindRecvLoan || !hasMessage {
		t.free(b)
		return
	}
	b.bytes = b.bytes[:min(len(b.bytes), op.status.Len)]
	op.status.Loan = Loan(t.lent.Add(b))
}

// Borrow lends a buffer in which to build a short message.
func (e *Engine) Borrow() (Loan, []byte) {
	b := e.loans.newBuffer()
	return Loan(e.loans.lent.Add(b)), b.bytes
}

// LoanBytes returns the memory of a loan, or nil if it has ended.
func (e *Engine) LoanBytes(loan Loan) []byte {
	if b := e.loans.lent.Get(slot.ID(loan)); b != nil {
		return b.bytes
	}
	return nil
}

// Return ends a loan, unless it has ended.
func (e *Engine) Return(loan Loan) {
	if b := e.loans.end(loan); b != nil {
		e.loans.free(b)
	}
}

// SendLoan starts sending the first size bytes of a loan, and ends the loan.
func (e *Engine) SendLoan(to Envelope, loan Loan, size int) *Op {
	op, b := e.ops.startSend(&to, nil), e.loans.end(loan)
	op.buffer = b
	switch {
	case b == nil:
		op.err = errStaleLoan
	case size < 0 || size > len(b.bytes):
		op.err = fmt.Errorf("%w: %d bytes of a loan that has %d", ErrInvalid, size, len(b.bytes))
	default:
		op.buf = b.bytes[:size]
		op.status.Len = size
	}
	return e.launch(op)
}
