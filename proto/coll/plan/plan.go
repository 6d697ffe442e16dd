// Package plan describes each collective algorithm, once, as the steps of one rank.
// The executor runs them, the model prices them, and the tests interpret them.
package plan

// A Buffer is one of the three memories that steps name.
type Buffer uint8

// The buffers. No step writes to In.
const (
	In Buffer = iota
	Out
	Scratch
	Buffers = 3
)

// A Span is some bytes of a buffer.
type Span struct {
	Buffer      Buffer
	Offset, Len int
}

func (s Span) part(offset, size int) Span { return Span{s.Buffer, s.Offset + offset, size} }

// An Action is what a step does.
type Action uint8

// The actions. Messages between two ranks pair up in the order of their steps.
const (
	Send    Action = iota // start sending A to Peer
	Recv                  // start receiving To from Peer
	Await                 // wait for all that has been started, which ends a round
	Copy                  // To = A
	Combine               // To = A ∘ B, element by element; To may be either
)

// A Step is one action of one rank.
type Step struct {
	Action   Action
	Peer     int
	To, A, B Span
}

// A Plan is one rank's part in one collective. Build reuses its memory.
type Plan struct {
	Steps []Step
	// Scratch is the size of that buffer.
	Scratch int
	// Agreed is the number of steps at the start that only check that the ranks agree.
	Agreed int

	started bool // a message, since the last Await
	starts  []int
}

func (p *Plan) send(t *team, to int, data Span) {
	p.Steps = append(p.Steps, Step{Action: Send, Peer: t.rank(to), A: data})
	p.started = true
}

func (p *Plan) recv(t *team, from int, buf Span) {
	p.Steps = append(p.Steps, Step{Action: Recv, Peer: t.rank(from), To: buf})
	p.started = true
}

func (p *Plan) await() {
	if p.started {
		p.Steps = append(p.Steps, Step{Action: Await})
		p.started = false
	}
}

// exchange is a round of one message each way. The send goes first, since nothing can
// arrive before the rank waits.
func (p *Plan) exchange(t *team, to int, data Span, from int, buf Span) {
	p.send(t, to, data)
	p.recv(t, from, buf)
	p.await()
}

func (p *Plan) give(t *team, to int, data Span) {
	p.send(t, to, data)
	p.await()
}

func (p *Plan) take(t *team, from int, buf Span) {
	p.recv(t, from, buf)
	p.await()
}

func (p *Plan) copy(to, from Span) {
	if to != from && to.Len > 0 {
		p.Steps = append(p.Steps, Step{Action: Copy, To: to, A: from})
	}
}

// combine puts the operand of the lower rank first, so that two ranks which both
// combine the same pair get the same bits.
func (p *Plan) combine(to, ours, theirs Span, oursFirst bool) {
	if !oursFirst {
		ours, theirs = theirs, ours
	}
	if to.Len > 0 {
		p.Steps = append(p.Steps, Step{Action: Combine, To: to, A: ours, B: theirs})
	}
}

// scratch returns bytes that nothing else uses, aligned for any element.
func (p *Plan) scratch(size int) Span {
	span := Span{Scratch, p.Scratch, size}
	p.Scratch += (size + 15) &^ 15
	return span
}
