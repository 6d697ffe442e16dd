package launch

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/xnic-net/xnic/pmi"
)

// An upstream takes the events of a subtree. An agent passes them up, and the launcher
// acts on them.
type upstream interface {
	failed(*Failure)
	departed(*Failure) // a rank will enter no more barriers
	waiting()          // a rank has entered the current barrier
	fenced(puts []pmi.Pair)

	// emit waits for room, and reports whether the chunk was taken. It alone may be
	// called by any goroutine.
	emit(stream kind, chunk []byte) bool
}

// A node is what the launcher and an agent have in common: starting children, and watching them.
type node struct {
	ctx      context.Context
	job      *job
	position HostReport // zero for the launcher
	up       upstream
	events   *queue[func()]

	children  []*child
	started   int // of the children
	loggingIn int
	maxLogins int
	busy      int // children and ranks that have not finished
	stopping  bool
	barrier   barrier
	reports   []HostReport
}

func newNode(ctx context.Context, j *job, position HostReport, up upstream, trees [][]site) *node {
	n := &node{ctx: ctx, job: j, position: position, up: up, events: newQueue[func()](), maxLogins: 1}
	round := position.Round
	for _, sites := range trees {
		c := &child{sites: sites, assigned: make(chan struct{})}
		if !sites[0].Here {
			round++
			c.round = round
		}
		n.children = append(n.children, c)
	}
	n.barrier.parts = len(trees)
	return n
}

// post has the node's own goroutine call event.
func (n *node) post(event func()) { n.events.push(event) }

func (n *node) after(delay time.Duration, event func()) *time.Timer {
	return time.AfterFunc(delay, func() { n.post(event) })
}

// loop handles events until done says so, and then hangs up on any child that is left.
func (n *node) loop(done func() bool, heartbeat func()) {
	ticker := time.NewTicker(n.job.tick())
	defer ticker.Stop()
	for !done() {
		select {
		case <-n.events.ready:
			for _, event := range n.events.takeAll() {
				event()
			}
		case <-ticker.C:
			for _, c := range n.children {
				c.heartbeat(n.job)
			}
			heartbeat()
		}
	}
	for _, c := range n.children {
		if c.shell != nil {
			c.shell.hangUp()
		}
	}
}

// startChildren begins as many logins as are allowed at once.
func (n *node) startChildren() {
	for !n.stopping && n.started < len(n.children) && n.loggingIn < n.maxLogins {
		c := n.children[n.started]
		n.started++
		var err error
		c.shell, err = startShell(n.job, c.sites[0])
		if err != nil {
			n.started = len(n.children)
			n.up.failed(n.hostFailure(c, err, nil))
			return
		}
		c.state = childLoggingIn
		c.link = newLink(n.ctx, c.shell.pipes[kindStdin])
		n.busy++
		n.loggingIn += c.logins()
		go n.superviseChild(c)
	}
}

func (n *node) greeted(c *child) {
	if c.dropped != nil {
		return
	}
	position := HostReport{
		Name: c.name(), Node: c.sites[0].Node,
		Parent: n.position.Name, Depth: n.position.Depth + 1, Round: c.round,
	}
	c.link.send(encode(kindAssign, assignment{Job: n.job, Sites: c.sites, Position: position}))
	c.state = childUp
	close(c.assigned)
	n.position.Connections++
	n.loggingIn -= c.logins()
	n.startChildren()
}

func (n *node) ended(c *child, err error, banner []byte) {
	err = cmp.Or(c.dropped, err)
	if err != nil && !n.stopping {
		n.up.failed(n.hostFailure(c, err, banner))
	}
	c.state = childEnded
}

func (n *node) handleChild(c *child, f frame) {
	if err := n.handle(c, f); err != nil {
		c.drop(err)
	}
}

func (n *node) handle(c *child, f frame) error {
	switch f.kind {
	case kindWaiting:
		n.entered()
	case kindPuts:
		return deliver(f, n.barrier.collect)
	case kindBarrier:
		if c.fenced {
			return f.unexpected()
		}
		c.fenced = true
		n.partFenced()
	case kindDeparted:
		return deliver(f, n.departed)
	case kindFailure:
		return deliver(f, n.up.failed)
	case kindDone:
		return deliver(f, func(r []HostReport) { n.reports = append(n.reports, r...) })
	default:
		return f.unexpected()
	}
	return nil
}

func deliver[T any](f frame, use func(T)) error {
	value, err := decode[T](f)
	if err == nil {
		use(value)
	}
	return err
}

func (n *node) broadcast(frames ...frame) {
	for _, c := range n.children {
		if c.state == childUp {
			c.link.send(frames...)
		}
	}
}

// stopChildren passes on the end of the job, and gives up the logins under way.
func (n *node) stopChildren(sig syscall.Signal) {
	n.stopping = true
	n.broadcast(frame{kind: kindStop, body: []byte{byte(sig)}})
	for _, c := range n.children {
		if c.state == childLoggingIn {
			c.drop(errors.New("the job has ended"))
		}
	}
}
