package xnic

import "github.com/xnic-net/xnic/proto/msg"

// A Loan stands for a buffer of xnic's that holds one short message. It lasts, beyond
// Close too, until [Endpoint.Return] or [Endpoint.StartSendLoan]. After that its
// memory must not be touched. The zero Loan is none.
type Loan = msg.Loan

// Borrow lends Info.ShortLimit bytes, of no particular content, in which to build a
// message for StartSendLoan.
func (e *Endpoint) Borrow() (Loan, []byte) {
	e.lock()
	defer e.unlock()
	return e.messages.Borrow()
}

// StartSendLoan sends the first size bytes of a loan, and ends the loan, even if the
// send fails. A buffer from Borrow becomes the packet as it stands: it is sealed
// from there onto the wire, as often as loss requires, and never copied. With
// Trusted, one copy takes the place of the seal. Stats counts these as SentInPlace.
func (e *Endpoint) StartSendLoan(to Envelope, loan Loan, size int) Request {
	if e.lock(); to.Space > MaxSpace {
		e.messages.Return(loan)
		return e.started(e.messages.Refuse(errReservedSpace))
	}
	return e.started(e.messages.SendLoan(e.envelope(to), loan, size))
}

// StartRecvLoan is StartRecvMatch into a buffer of xnic's: Status.Loan, which is set
// on success and with ErrTruncated, for a message above Info.ShortLimit.
//
// A message that arrives in order while the receive is posted is lent in the frame
// that brought it, which Stats counts as ReceivedInPlace. Any other is a copy. So are
// all while 512 frames are on loan, so that loans never keep packets from arriving.
func (e *Endpoint) StartRecvLoan(m Match) Request {
	if e.lock(); m.Space > MaxSpace {
		return e.started(e.messages.Refuse(errReservedSpace))
	}
	return e.started(e.messages.RecvLoan(msg.Match(m)))
}

// LoanBytes returns the memory of a loan, or nil if it has ended.
func (e *Endpoint) LoanBytes(loan Loan) []byte {
	e.lock()
	defer e.unlock()
	return e.messages.LoanBytes(loan)
}

// Return ends a loan. It does nothing for one that has ended.
func (e *Endpoint) Return(loan Loan) {
	e.lock()
	defer e.unlock()
	e.messages.Return(loan)
}
