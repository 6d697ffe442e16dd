package sim

import (
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/msg"
)

// A frame is a received datagram that is on loan. Like a real device's, its memory
// is overwritten as soon as nobody holds it.
type frame struct {
	node    *Node
	payload []byte
	holders int
}

// maxFrames is small, so that runs reach it.
const maxFrames = 3

func (p *Node) keep(d *device.Datagram) device.Hold {
	f := p.keptFrame(d)
	if f == nil {
		if p.Held == maxFrames {
			return nil
		}
		f = &frame{node: p, payload: d.Payload, holders: 1}
		p.kept = append(p.kept, f)
		p.Held++
	}
	f.holders++
	return f
}

// keptFrame returns the frame of a datagram in the present batch, or nil if nobody has kept it.
func (p *Node) keptFrame(d *device.Datagram) *frame {
	for _, f := range p.kept {
		if device.SameBuffer(f.payload, d.Payload) {
			return f
		}
	}
	return nil
}

func (f *frame) Release() {
	f.holders--
	if f.holders == 0 {
		f.node.Held--
		spoil(f.payload)
	}
}

// receive hands the stack a batch of datagrams, and takes them back.
func (p *Node) receive(batch []device.Datagram) {
	p.Receive(p.network.Now, batch)
	for i := range batch {
		if f := p.keptFrame(&batch[i]); f != nil {
			f.Release()
		} else {
			spoil(batch[i].Payload)
		}
	}
	p.kept = nil
}

// startSend sends data, now and then by way of a loan.
func (p *process) startSend(to msg.Envelope, data []byte) *msg.Op {
	if len(data) > p.ShortLimit() || !p.scenario.network.chance(0.2) {
		return p.Messages.Send(to, data)
	}
	loan, buf := p.Messages.Borrow()
	return p.Messages.SendLoan(to, loan, copy(buf, data))
}

// receiveLoan is receive into a loan, which is read only after a while.
func (p *process) receiveLoan(want msg.Match) *task {
	r := p.newReceipt(want)
	r.newBuffer(p.ShortLimit())
	r.task = p.begin(p.Messages.RecvLoan(want), func(status msg.Status, err error) {
		if status.Loan == 0 {
			r.finish(status, err)
			return
		}
		r.match(status)
		p.loans = append(p.loans, func() {
			copy(r.buf, p.Messages.LoanBytes(status.Loan))
			p.Messages.Return(status.Loan)
			r.finish(status, err)
		})
		if !p.draining && !p.closing {
			p.later(p.returnLoans)
		}
	})
	return r.task
}

func (p *process) returnLoans() {
	for _, readAndReturn := range p.loans {
		readAndReturn()
	}
	p.loans = nil
}
