package xnic

import "github.com/xnic-net/xnic/proto/msg"

// A Loan stands for a buffer that belongs to xnic and holds one short message. It lasts until
// [Endpoint.Return] or [Endpoint.StartSendLoan], even if the endpoint closes first. After that
// its memory must not be touched. The zero Loan is none.
type Loan uint64

// Borrow lends Info.ShortLimit bytes, of no particular content, in which to build a
// message for StartSendLoan.
func (e *Endpoint) Borrow() (Loan, []byte) {
	e.driver.Lock()
	defer e.driver.Unlock()
	loan, buf := e.messages.Borrow()
	return Loan(loan), buf
}

// StartSendLoan sends the first size bytes of a loan, and ends the loan, even if the
// send fails. A buffer from Borrow becomes the packet as it stands: it is sealed
// from there onto the wire, as often as loss requires, and never copied. With
// Trusted, one copy takes the place of the seal. Stats counts these as SentInPlace.
func (e *Endpoint) StartSendLoan(to Envelope, loan Loan, size int) Request {
	if to.Space > MaxSpace {
		e.Return(loan)
		return e.refuse(errReservedSpace)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	envelope := to.internal(e.driver.MoreFollows(to.Peer))
	return e.sendStarted(to.Peer, e.messages.SendLoan(envelope, msg.Loan(loan), size))
}

// StartRecvLoan is StartRecvMatch into a buffer of xnic's: Status.Loan, which is set
// on success and with ErrTruncated, for a message above Info.ShortLimit.
//
// A message that arrives in order while the receive is posted is lent in the frame
// that brought it, which Stats counts as ReceivedInPlace. Any other message is copied.
// While 512 frames are on loan every message is copied, so that loans never keep packets from arriving.
func (e *Endpoint) StartRecvLoan(m Match) Request {
	if m.Space > MaxSpace {
		return e.refuse(errReservedSpace)
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.started(e.messages.RecvLoan(msg.Match(m)))
}

// LoanBytes returns the memory of a loan, or nil if it has ended.
func (e *Endpoint) LoanBytes(loan Loan) []byte {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.messages.LoanBytes(msg.Loan(loan))
}

// Return ends a loan. It does nothing for one that has ended.
func (e *Endpoint) Return(loan Loan) {
	e.driver.Lock()
	defer e.driver.Unlock()
	e.messages.Return(msg.Loan(loan))
}
