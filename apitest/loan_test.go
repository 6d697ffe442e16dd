package apitest

import (
	"errors"
	"testing"

	"github.com/xnic-net/xnic"
)

const lentByDevices = "only a device lends the frame that a message came in"

func (e *end) startLoan(tag uint64, data []byte) xnic.Request {
	loan, memory := e.Borrow()
	return e.StartSendLoan(xnic.Envelope{Peer: e.peer, Tag: tag}, loan, copy(memory, data))
}

// lend sends data from a loan to a receive that is already posted for one.
func lend(from, to *end, data []byte) xnic.Loan {
	from.t.Helper()
	recv := to.StartRecvLoan(anyMessage)
	from.wait(from.startLoan(1, data))
	loan := to.wait(recv).Loan
	wantBytes(to.t, to.LoanBytes(loan), data)
	return loan
}

func (e *end) wantNoLoans() {
	e.t.Helper()
	e.wantNothingHeld()
	wantEqual(e.t, "the count of buffers", e.Stats().Messages.Buffers, 0)
}

func TestLoansAreInPlace(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless(lentByDevices, udp, afXDP, portable)
		for _, protection := range []xnic.Protection{xnic.Sealed, xnic.Trusted} {
			t.Run(string(protection), func(t *T) {
				a, b := pairWith(t, xnic.Config{Protection: protection})
				limit := a.Info().ShortLimit
				sizes := []int{1, 8, 1000, limit - 1, limit}
				for _, size := range sizes {
					b.Return(lend(a, b, pattern(size)))
				}
				wantEqual(t, "the count sent in place", int(a.Stats().Messages.SentInPlace), len(sizes))
				wantEqual(t, "the count received in place", int(b.Stats().Messages.ReceivedInPlace), len(sizes))
				a.wantNoLoans()
				b.wantNoLoans()
			})
		}
	})
}

func TestLoansMixWithOtherMessages(t *testing.T) {
	eachTarget(t, func(t *T, a, b *end) {
		limit := a.Info().ShortLimit
		b.Return(lend(a, b, nil))
		loan, memory := a.Borrow()
		wantEqual(t, "the size of a loan", len(memory), limit)
		sends := []xnic.Request{
			a.StartSend(a.peer, 1, []byte("before")),
			a.StartSendLoan(xnic.Envelope{Peer: a.peer, Tag: 1, Data: 7}, loan, copy(memory, "lent")),
			a.StartSend(a.peer, 1, []byte("early")),
			a.StartSend(a.peer, 1, pattern(limit+1)),
			a.StartSend(a.peer, 1, pattern(large)),
		}
		b.expect(1, "before")
		wantEqual(t, "the side data", b.expectMatch(anyMessage, "lent").Data, 7)
		loan = b.wait(b.StartRecvLoan(anyMessage)).Loan
		wantBytes(t, b.LoanBytes(loan), []byte("early"))
		b.Return(loan)
		for _, size := range []int{limit + 1, large} {
			status := b.fails(b.StartRecvLoan(anyMessage), xnic.ErrTruncated)
			wantEqual(t, "the length", status.Len, size)
			wantBytes(t, b.LoanBytes(status.Loan), pattern(size)[:limit])
			b.Return(status.Loan)
		}
		check(t, xnic.WaitAll(a.ctx, sends...))
		a.wantNoLoans()
		b.wantNoLoans()
	})
}

func TestALoanIsTruncatedEvenIfItsMessageFitsAPacket(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		a.roundTrip()
		limit := a.Info().ShortLimit
		receive := b.StartRecvLoan(anyMessage)
		check(t, a.Send(a.ctx, a.peer, 1, pattern(limit+1)))
		wantBytes(t, b.LoanBytes(b.fails(receive, xnic.ErrTruncated).Loan), pattern(limit + 1)[:limit])
	})
}

func TestReceivedLoanCanBeSentOn(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		loan := lend(a, b, []byte("there and back"))
		b.wait(b.StartSendLoan(xnic.Envelope{Peer: b.peer, Tag: 2}, loan, len("there")))
		a.expect(2, "there")
		b.wantNoLoans()
	})
}

func TestLoansSurviveLossAndLackOfCredit(t *testing.T) {
	eachTransport(t, func(t *T) {
		const count = 200
		a, b, network := relayedPair(t, xnic.Config{MaxUnexpected: 64 << 10})
		network.cut()
		sends := make([]xnic.Request, count)
		for i := range sends {
			sends[i] = a.startLoan(1, pattern(1000+i))
		}
		eventually(t, "a packet has been resent", func() bool { return a.Stats().Link.Resent > 0 })
		network.restore()
		eventually(t, "credit has run out", func() bool { return a.Stats().Messages.Demoted > 0 })
		for i := range count {
			b.expect(1, string(pattern(1000+i)))
		}
		check(t, xnic.WaitAll(a.ctx, sends...))
		a.wantNoLoans()
	})
}

func TestHeldLoansStopNoTrafficAndOutliveClose(t *testing.T) {
	eachTransport(t, func(t *T) {
		t.skipUnless(lentByDevices, udp, afXDP, portable)
		const count, frames = 2000, 512
		a, b := pair(t)
		loans := make([]xnic.Loan, count)
		views := make([][]byte, count)
		for i := range loans {
			loans[i] = lend(a, b, pattern(1+i%1000))
			views[i] = b.LoanBytes(loans[i])
		}
		wantEqual(t, "the count received in place", b.Stats().Messages.ReceivedInPlace, frames)
		transfer(a, b, 16<<20)
		b.Return(loans[0])
		b.Return(lend(a, b, pattern(8)))
		wantEqual(t, "the count after a frame has come back", b.Stats().Messages.ReceivedInPlace, frames+1)
		check(t, b.Close())
		for i := 1; i < count; i++ {
			wantBytes(t, views[i], pattern(1+i%1000))
			wantBytes(t, b.LoanBytes(loans[i]), views[i])
			b.Return(loans[i])
		}
		b.wantNoLoans()
	})
}

func TestEndedLoanTouchesNoOther(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		to := xnic.Envelope{Peer: a.peer, Tag: 1}
		for _, finish := range []func(xnic.Loan){
			a.Return,
			func(l xnic.Loan) { a.wait(a.StartSendLoan(to, l, 0)); b.expect(1, "") },
			func(l xnic.Loan) { a.fails(a.StartSendLoan(to, l, -1), xnic.ErrInvalid) },
			func(l xnic.Loan) { a.fails(a.StartSendLoan(to, l, a.Info().ShortLimit+1), xnic.ErrInvalid) },
			func(l xnic.Loan) { a.fails(a.StartSendLoan(xnic.Envelope{Peer: 99}, l, 1), xnic.ErrUnknownPeer) },
			func(l xnic.Loan) { a.wait(a.StartSendLoan(xnic.Envelope{Peer: xnic.NoPeer}, l, 1)) },
		} {
			ended, _ := a.Borrow()
			finish(ended)
			current, memory := a.Borrow()
			for _, stale := range []xnic.Loan{ended, 0, ^xnic.Loan(0)} {
				wantEqual(t, "whether a stale loan has memory", a.LoanBytes(stale) != nil, false)
				a.Return(stale)
				a.fails(a.StartSendLoan(to, stale, 0), xnic.ErrInvalid)
			}
			a.wait(a.StartSendLoan(to, current, copy(memory, "current")))
			b.expect(1, "current")
			a.wantNoLoans()
		}
	})
}

func TestReceiveThatIsGivenUpKeepsNoLoan(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		canceled := b.StartRecvLoan(anyMessage)
		canceled.Cancel()
		wantEqual(t, "the loan", b.fails(canceled, xnic.ErrCanceled).Loan, 0)
		b.StartRecvLoan(anyMessage).Abandon()
		finished := b.StartRecvLoan(anyMessage)
		a.send(1, "swallowed")
		a.send(1, "never collected")
		check(t, a.Flush(a.ctx, a.peer))
		finished.Abandon()
		b.wantNoLoans()
	})
}

func TestLoansDoNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := pair(t)
		data := pattern(100)
		wantNoAllocation(t, func() error {
			recv := b.StartRecvLoan(anyMessage)
			sendErr := errorOf(a.startLoan(1, data).Wait(a.ctx))
			status, err := recv.Wait(b.ctx)
			b.Return(status.Loan)
			return errors.Join(sendErr, err)
		})
	})
}
