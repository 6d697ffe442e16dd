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
	// envelopeCharge covers a stored message's envelope, and the bytes that lie in that.
	envelopeCharge = 128
	// departedPeerCharge covers what is kept of a departed peer while its messages wait.
	departedPeerCharge = 1 << 10
	// recallBatch is how many holders of credit are checked when a peer finds none.
	recallBatch = 8
)

// charge returns the credit that a message costs, which is no less than the memory that it takes.
func charge(size int) int {
	cells := uint(size+cellBytes-1-inlineBytes) / cellBytes
	return envelopeCharge + int(cells)*cellSize
}

// A wallet is the sender's side: the credit that the peer has given us.
type wallet struct {
	credit int
	asked  bool
	dry    bool // the peer has said that there is no more for now
	run    unpaidRun
}

func (w *wallet) pay(size int) bool {
	cost := charge(size)
	if cost > w.credit {
		return false
	}
	w.credit -= cost
	return true
}

// askCredit asks for more, unless there is none. The answer never waits for the peer's program.
func (p *Peer) askCredit(size int) {
	if !p.wallet.asked && !p.wallet.dry {
		p.wallet.asked = true
		p.control(wire.RecordWant, uint64(charge(size)))
		p.engine.stats.CreditStalls++
	}
}

func (p *Peer) onCredit(amount, occasion uint64) violation {
	if amount > maxInt-uint64(p.wallet.credit) {
		return "more credit than can be counted"
	}
	w := &p.wallet
	*w = wallet{credit: w.credit + int(amount), asked: w.asked && occasion == wire.CreditUnasked, dry: occasion == wire.CreditDry}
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
	needed   int  // while it is starved: the charge that it could not pay
	busy     bool // it has asked for credit since the last recall
	spending bool // since it was last checked for a recall

	creditorNode, starvedNode list.Node[Peer]
}

// freeCredit returns the part of the pool that is neither promised nor in use. The messages
// of departed peers have room of their own, and take from the pool only beyond that.
func (e *Engine) freeCredit() int {
	s := &e.stats
	live := s.UnexpectedBytes - s.DepartedBytes
	departed := s.DepartedBytes + e.departedWithMessages*departedPeerCharge
	return e.limits.Unexpected - s.PromisedBytes - live - max(0, departed-e.limits.Departed)
}

func (e *Engine) firstWindow() int { return min(firstCreditWindow, e.limits.Unexpected/4) }

// openAccount returns a new peer's credit.
func (p *Peer) openAccount() int {
	a := &p.account
	a.window = p.engine.firstWindow()
	if p.affordable(a.window) == a.window {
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
	cost := charge(int(size))
	if size > uint64(a.promised) || cost > a.promised {
		return "a message without credit"
	}
	a.spending, a.promised = true, a.promised-cost
	p.engine.stats.PromisedBytes -= cost
	return ""
}

// occupy takes room in the pool for something that is stored for the peer.
func (p *Peer) occupy(charge int) {
	p.account.buffered += charge
	p.engine.stats.UnexpectedBytes += charge
}

// refund returns the charge of a stored message to the pool.
func (p *Peer) refund(charge int) {
	if charge > 0 {
		p.account.buffered -= charge
		p.engine.stats.UnexpectedBytes -= charge
		if p.gone != nil {
			p.engine.stats.DepartedBytes -= charge
		}
		p.replenish()
		p.engine.feedStarved(1)
	}
}

// shareOf returns how much more of a resource may go to a peer that holds some, while some is free.
func shareOf(free, held int) int { return (shareFactor*free - held) / (shareFactor + 1) }

// share returns how much more of the pool the peer may have.
func (p *Peer) share() int {
	return shareOf(p.engine.freeCredit(), p.account.promised+p.account.buffered)
}

// promisable returns how much more credit the peer may be promised. Credit may lie unused,
// so only half of the pool is ever promised, and only a quarter to peers that have not
// asked. The rest is for the messages themselves.
func (p *Peer) promisable() int {
	e, a := p.engine, &p.account
	switch promised := e.stats.PromisedBytes; {
	case promised == a.promised: // It takes nothing from others, and a small pool must serve too.
		return e.limits.Unexpected
	case !a.busy:
		return e.limits.Unexpected/4 - promised
	default:
		return shareOf(e.limits.Unexpected/2-promised, a.promised)
	}
}

// affordable returns how much of what would bring its credit up to target the peer may have.
func (p *Peer) affordable(target int) int {
	return max(0, min(target-p.account.promised, p.share(), p.promisable()))
}

// replenish tops the peer up once it has spent half its window, in amounts that are
// worth a record. The record rides on a reply where there is one.
func (p *Peer) replenish() {
	if a := &p.account; a.promised <= a.window/2 || a.needed != 0 {
		p.topUp()
	}
}

// topUp is apart so that replenish, which mostly has nothing to do, is inlined.
func (p *Peer) topUp() {
	a := &p.account
	if p.gone != nil {
		return
	}
	amount := p.affordable(max(a.window, a.needed))
	if amount > 0 && amount >= min(a.window/4, a.window-a.promised) && a.promised+amount >= a.needed {
		p.giveCredit(amount, wire.CreditUnasked, channel.Soon)
	}
}

func (p *Peer) giveCredit(amount int, occasion uint64, when channel.Urgency) {
	p.promise(amount)
	p.account.needed = 0
	p.account.starvedNode.Unlink()
	p.write(&wire.Record{Kind: wire.RecordCredit, Words: [wire.MaxWords]uint64{uint64(amount), occasion, uint64(p.envelopes.given)}}, when)
}

func (p *Peer) onWant(charge uint64) {
	e, a := p.engine, &p.account
	a.busy = true
	a.window = min(2*a.window, maxCreditWindow, e.limits.Unexpected/2)
	needed := int(min(charge, maxCreditWindow))
	amount := p.affordable(max(a.window, needed))
	if uint64(a.promised+amount) >= charge {
		p.giveCredit(amount, wire.CreditAnswer, channel.Now)
		return
	}
	if needed > e.limits.Unexpected/(shareFactor+1)*shareFactor {
		// Even an empty pool could not pay for this message, so wait only to pay for others.
		needed = min(envelopeCharge, a.window)
	}
	p.reserveEnvelopes()
	p.giveCredit(0, wire.CreditDry, channel.Now)
	if a.promised < needed {
		a.needed = needed
		e.starved.PushBack(&a.starvedNode, p)
		p.recallFromOthers(recallBatch)
	}
	p.replenish()
}

// relieve looks for credit for a peer that goes on sending without any.
func (p *Peer) relieve() {
	if p.account.starvedNode.Linked() {
		p.replenish()
		p.recallFromOthers(recallBatch)
	}
}

// recallFromOthers takes credit back from peers that have not spent any since they
// were last checked, if such credit is what the pool lacks.
func (p *Peer) recallFromOthers(checks int) {
	e := p.engine
	others := e.stats.PromisedBytes - p.account.promised
	if others <= e.limits.Unexpected/8 && p.promisable() >= p.account.needed {
		return
	}
	for range min(checks, e.creditors.Len()) {
		holder := e.creditors.Front()
		a := &holder.account
		if holder == p || a.spending {
			a.spending = false
			e.creditors.PushBack(&a.creditorNode, holder)
			continue
		}
		a.creditorNode.Unlink()
		a.busy = a.starvedNode.Linked()
		a.window = e.firstWindow()
		holder.control(wire.RecordRecall)
	}
}

func (p *Peer) onReturn(amount uint64) violation {
	if amount > uint64(p.account.promised) {
		return "a return of credit that it does not hold"
	}
	p.promise(-int(amount))
	p.engine.feedStarved(recallBatch)
	return ""
}

// feedStarved offers credit that has come free to the peers that had none.
func (e *Engine) feedStarved(peers int) {
	for range min(peers, e.starved.Len()) {
		p := e.starved.Front()
		e.starved.PushBack(&p.account.starvedNode, p)
		p.replenish()
	}
}

// relieveAll does for all starved peers what traffic does for a few at a time.
func (e *Engine) relieveAll() {
	e.feedStarved(e.starved.Len())
	if p := e.starved.Front(); p != nil {
		p.recallFromOthers(e.creditors.Len())
	}
}

// closeAccount takes back the credit of a peer that has gone.
func (p *Peer) closeAccount() {
	p.wallet = wallet{}
	p.engine.reservedEnvelopes -= p.envelopes.given
	p.promise(-p.account.promised)
	p.account.creditorNode.Unlink()
	p.account.starvedNode.Unlink()
	p.engine.feedStarved(recallBatch)
}
