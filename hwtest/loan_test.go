package hwtest

import (
	"errors"
	"fmt"
	"testing"

	"github.com/xnic-net/xnic"
)

const (
	// loanCount is more than the frames that an endpoint has.
	loanCount = 20_000
	// framesLent is how many frames may be on loan at a time.
	framesLent = 512
	askTag     = 1 << 40
)

func loanSize(a *agent, tag uint64) int { return 1 + int(tag)%a.Info().ShortLimit }

// lendOnRequest sends a loan for each request, so that its receive is posted by then.
var lendOnRequest = newRole("lendOnRequest", func(a *agent, peer int) (none, error) {
	for tag := range uint64(loanCount) {
		if _, err := a.Recv(a.ctx, peer, askTag, nil); err != nil {
			return none{}, err
		}
		loan, memory := a.Borrow()
		fill(memory[:loanSize(a, tag)], tag)
		if _, err := a.StartSendLoan(xnic.Envelope{Peer: peer, Tag: tag}, loan, loanSize(a, tag)).Wait(a.ctx); err != nil {
			return none{}, err
		}
	}
	return none{}, nil
})

type borrowing struct {
	Peer int
	Keep bool
}

var borrow = newRole("borrow", func(a *agent, b borrowing) (none, error) {
	for tag := range uint64(loanCount) {
		recv := a.StartRecvLoan(xnic.Match{Peer: b.Peer, Tag: xnic.AnyTag})
		if err := a.Send(a.ctx, b.Peer, askTag, nil); err != nil {
			return none{}, err
		}
		status, err := recv.Wait(a.ctx)
		if err == nil {
			err = verify(status, a.LoanBytes(status.Loan), tag, loanSize(a, tag))
		}
		if err != nil {
			return none{}, err
		}
		if b.Keep {
			a.loans = append(a.loans, status.Loan)
		} else {
			a.Return(status.Loan)
		}
	}
	return none{}, nil
})

var returnLoans = newRole("returnLoans", func(a *agent, _ none) (_ none, err error) {
	for tag, loan := range a.loans {
		if memory := a.LoanBytes(loan); len(memory) == 0 || !intact(memory, uint64(tag)) {
			err = errors.Join(err, fmt.Errorf("loan %d has changed", tag))
		}
		a.Return(loan)
	}
	return none{}, err
})

func TestLoansAreInPlace(t *testing.T) {
	for _, s := range []settings{overXDP, {Device: xnic.DeviceXDP, Protection: xnic.Trusted}, overUDP} {
		t.Run(fmt.Sprint(s.Device, s.Protection), func(t *testing.T) {
			a, b := pair(t, s, s)
			both(t, lendOnRequest.start(a.process, a.peer), borrow.start(b.process, borrowing{Peer: b.peer, Keep: false}))
			sent, received := a.stats().Messages.SentInPlace, b.stats().Messages.ReceivedInPlace
			if sent != loanCount || received != loanCount {
				t.Errorf("of %d messages, %d were sent and %d received in place", loanCount, sent, received)
			}
			a.wantCarriedBy(s.Device)
			b.wantCarriedBy(s.Device)
		})
	}
}

func TestHeldLoansStarveNoRingAndOutliveClose(t *testing.T) {
	a, b := pair(t, overXDP, overXDP)
	both(t, lendOnRequest.start(a.process, a.peer), borrow.start(b.process, borrowing{Peer: b.peer, Keep: true}))
	exchange(a, b, append(mixedSizes(a), 32<<20), 1)
	b.wantCarriedBy(xnic.DeviceXDP)
	if s := b.stats(); s.Messages.ReceivedInPlace != framesLent || s.Messages.Buffers != loanCount || s.Device.ReceiveDropped > 0 {
		t.Errorf("want %d loans, %d of them frames, and no packet dropped: %+v", loanCount, framesLent, s)
	}

	// The loans keep neither the queue nor the address from a successor.
	closeEndpoint.must(b.process, none{})
	b.wantNoProgram()
	successor := b.host.spawn(t).open(overXDP)
	join(a, successor)
	exchange(a, successor, mixedSizes(a), 1)
	successor.wantCarriedBy(xnic.DeviceXDP)
	returnLoans.must(b.process, none{})
}
