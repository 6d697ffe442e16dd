package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// A peer is kept supplied with a window of credit, which doubles when it runs out.
	firstCreditWindow = 64 << 10
	maxCreditWindow   = 1 << 20
	// A peer may have shareFactor times what is left free. One alone gets three
	// quarters of the pool, many get equal parts, and some is always left for a
	// newcomer (Choudhury and Hahne's dynamic thresholds).
	shareFactor = 3
	// recallBatch is how many holders of credit are checked when a peer finds none.
	recallBatch = 8
)

// charge returns the credit that a message costs: its cells, and one for its envelope.
func charge(size int) int { return (size+cellSize-1)/cellSize*cellSize + cellSize }

// A wallet is the sender's side: the credit that the peer has given us.
type wallet struct {
	credit int
	asked  bool
	dry    bool // the peer has said that there is no more for now
}

func (w *wallet) pay(size int) bool {
	cost := charge(size)
	if cost > w.credit {
		return false
	}
	w.credit -= cost
	return true
}

// askCredit asks for more. The answer never waits for the peer's program.
func (p *Peer) askCredit(size int) {
	if !p.wallet.asked {
		p.wallet.asked = true
		p.control(wire.RecordWant, uint64(charge(size)))
		p.engine.stats.CreditStalls++
	}
}

func (p *Peer) onCredit(amount uint64, dry bool) violation {
	if amount > maxInt-uint64(p.wallet.credit) {
		return "more credit than can be counted"
	}
	p.wallet = wallet{credit: p.wallet.credit + int(amount), dry: dry}
	p.pump()
	return ""
}

func (p *Peer) onRecall() {
	p.control(wire.RecordReturn, uint64(p.wallet.credit))
	p.wallet.credit = 0
}

// An account is the receiver's side: the part of the pool that is the peer's.
type account struct {
	promised int // credit that it has not spent, as far as we know
	buffered int // the charge of its messages that are stored here
	window   int
	spending bool // since it was last checked for a recall

	creditorNode, starvedNode list.Node[Peer]
}

func (e *Engine) freeCredit() int {
	return e.limits.Unexpected - e.stats.PromisedBytes - e.stats.UnexpectedBytes
}

func (e *Engine) creditWindow(wish int) int {
	return min(wish, maxCreditWindow, e.limits.Unexpected/2)
}

// openAccount returns a new peer's credit. Peers that may never send get none from
// the second half of the pool.
func (p *Peer) openAccount() int {
	e, a := p.engine, &p.account
	a.window = e.creditWindow(firstCreditWindow)
	if e.freeCredit()-a.window >= e.limits.Unexpected/2 {
		p.promise(a.window)
	}
	return a.promised
}

func (p *Peer) promise(amount int) {
	a := &p.account
	a.promised += amount
	p.engine.stats.PromisedBytes += amount
	if amount > 0 {
		p.engine.creditors.PushBack(&a.creditorNode, p)
	}
}

// debit takes the credit for a message that has arrived.
func (p *Peer) debit(size uint64) violation {
	a := &p.account
	if size > uint64(a.promised) || charge(int(size)) > a.promised {
		return "a message without credit"
	}
	a.spending = true
	p.promise(-charge(int(size)))
	return ""
}

// refund returns the charge of a stored message to the pool.
func (p *Peer) refund(charge int) {
	if charge > 0 {
		p.account.buffered -= charge
		p.engine.stats.UnexpectedBytes -= charge
		p.replenish()
	}
}

// affordable returns how much of what would bring its credit up to target the peer may have.
func (p *Peer) affordable(target int) int {
	a := &p.account
	share := (shareFactor*p.engine.freeCredit() - a.promised - a.buffered) / (shareFactor + 1)
	return max(0, min(target-a.promised, share))
}

// replenish tops the peer up once it has spent half its window, in amounts that are
// worth a record. The record rides on a reply where there is one.
func (p *Peer) replenish() {
	a := &p.account
	if a.promised > a.window/2 || p.gone != nil {
		return
	}
	if amount := p.affordable(a.window); amount > 0 && amount >= a.window/4 {
		p.giveCredit(amount, false, channel.Soon)
	}
}

func (p *Peer) giveCredit(amount int, dry bool, when channel.Urgency) {
	p.promise(amount)
	r := wire.Record{Kind: wire.RecordCredit}
	r.Words[0] = uint64(amount)
	if p.account.starvedNode.Unlink(); dry {
		r.Words[1] = 1
		p.engine.starved.PushBack(&p.account.starvedNode, p)
	}
	p.write(&r, when)
}

func (p *Peer) onWant(needed uint64) {
	e, a := p.engine, &p.account
	a.window = e.creditWindow(2 * a.window)
	amount := p.affordable(max(a.window, int(min(needed, maxCreditWindow))))
	dry := uint64(a.promised+amount) < needed
	p.giveCredit(amount, dry, channel.Now)
	if dry {
		p.recallFromOthers()
	}
}

// relieve looks for credit for a peer that goes on sending without any.
func (p *Peer) relieve() {
	if p.account.starvedNode.Linked() {
		p.replenish()
		p.recallFromOthers()
	}
}

// recallFromOthers takes credit back from peers that have not spent any since they
// were last checked, if such credit is what the pool lacks.
func (p *Peer) recallFromOthers() {
	e := p.engine
	if e.stats.PromisedBytes-p.account.promised <= e.limits.Unexpected/8 {
		return
	}
	for range min(recallBatch, e.creditors.Len()) {
		holder := e.creditors.Front()
		a := &holder.account
		if holder == p || a.spending {
			a.spending = false
			e.creditors.PushBack(&a.creditorNode, holder)
			continue
		}
		a.creditorNode.Unlink()
		a.window = e.creditWindow(firstCreditWindow)
		holder.control(wire.RecordRecall)
	}
}

func (p *Peer) onReturn(amount uint64) violation {
	if amount > uint64(p.account.promised) {
		return "a return of credit that it does not hold"
	}
	p.promise(-int(amount))
	p.engine.feedStarved()
	return ""
}

// feedStarved offers credit that has come free to the peers that had none.
func (e *Engine) feedStarved() {
	for range min(recallBatch, e.starved.Len()) {
		p := e.starved.Front()
		e.starved.PushBack(&p.account.starvedNode, p)
		p.replenish()
	}
}

// closeAccount takes back the credit of a peer that has gone.
func (p *Peer) closeAccount() {
	p.wallet = wallet{}
	p.promise(-p.account.promised)
	p.account.creditorNode.Unlink()
	p.account.starvedNode.Unlink()
	p.engine.feedStarved()
}
