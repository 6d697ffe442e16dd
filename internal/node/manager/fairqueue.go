package manager

import (
	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// quantum is how many bytes a flow may send in one round.
	quantum = 8 << 10
	// An empty flow keeps its memory for idleSweeps calls of sweep.
	idleSweeps = 10
)

// A fairQueue holds the frames that wait for a trunk, and serves their flows by deficit round
// robin (Shreedhar and Varghese, 1995). Each frame is charged to a client while it waits.
//
// Blocks have rounds of their own, so that no frame waits for one. A block joins them when
// the frames that its flow had before it have left.
type fairQueue struct {
	flows  map[flowKey]*flow
	active list.List[flow] // those that have frames
	bulk   list.List[flow] // those whose first block may leave
}

// A flowKey is a client's port, so that its frames follow those of the port's previous client,
// or else the far port to which refusals are owed.
type flowKey struct {
	port     uint16
	refusals bool
}

type flow struct {
	frames  stream.OverflowQueue
	runs    fifo.Queue[run]
	deficit int // what is left of its quantum; a long frame makes it negative
	idle    int // sweeps since it was last active
	node    list.Node[flow]

	pushed, popped uint64 // count the frames
	blocks         fifo.Queue[queuedBlock]
	blockDeficit   int
	bulkNode       list.Node[flow]
}

type queuedBlock struct {
	*outboundBlock
	after uint64 // the flow's count of pushed frames
}

func (fl *flow) blockMayLeave() bool {
	return fl.blocks.Len() > 0 && fl.blocks.At(0).after <= fl.popped
}

// A run is successive frames that are charged to one client.
type run struct {
	payer  *client
	frames int
}

// empty reports whether no frame waits, and hasBlock whether a block may leave.
func (q *fairQueue) empty() bool    { return q.active.Len() == 0 }
func (q *fairQueue) hasBlock() bool { return q.bulk.Len() > 0 }

// backlog returns the memory of a flow's frames.
func (q *fairQueue) backlog(key flowKey) int {
	if fl := q.flows[key]; fl != nil {
		return fl.frames.Len()
	}
	return 0
}

// use returns the flow with a key, which it makes if there is none.
func (q *fairQueue) use(key flowKey) *flow {
	fl := q.flows[key]
	if fl == nil {
		fl = new(flow)
		q.flows[key] = fl
	}
	fl.idle = 0
	return fl
}

func (q *fairQueue) push(payer *client, key flowKey, ports stream.Ports, f *stream.Frame) {
	fl := q.use(key)
	fl.pushed++
	size := stream.PutFrame(fl.frames.Reserve(stream.HeaderLen+len(f.Payload)), ports, f)
	fl.frames.Commit(0, size)
	if n := fl.runs.Len(); n == 0 || fl.runs.At(n-1).payer != payer {
		fl.runs.Push(run{payer: payer})
	}
	fl.runs.At(fl.runs.Len()-1).frames++
	payer.chargeOutbound(stream.FrameCost + size)
	if !fl.node.Linked() {
		q.active.PushBack(&fl.node, fl)
	}
}

// pop removes the next frame from a queue that is not empty, and lends it until the next push.
func (q *fairQueue) pop() []byte {
	fl := q.active.Front()
	for fl.deficit <= 0 {
		fl.deficit += quantum
		q.active.PushBack(&fl.node, fl)
		fl = q.active.Front()
	}
	_, frame := fl.frames.Front()
	fl.frames.Pop()
	if fl.frames.Len() == 0 {
		fl.node.Unlink()
	}
	fl.deficit -= len(frame)
	oldest := fl.runs.At(0)
	oldest.payer.chargeOutbound(-stream.FrameCost - len(frame))
	oldest.frames--
	if oldest.frames == 0 {
		fl.runs.Pop()
	}
	fl.popped++
	q.offerBlock(fl)
	return frame
}

func (q *fairQueue) pushBlock(key flowKey, b *outboundBlock) {
	fl := q.use(key)
	fl.blocks.Push(queuedBlock{outboundBlock: b, after: fl.pushed})
	q.offerBlock(fl)
}

func (q *fairQueue) offerBlock(fl *flow) {
	if fl.blockMayLeave() && !fl.bulkNode.Linked() {
		q.bulk.PushBack(&fl.bulkNode, fl)
	}
}

// popBlock removes the next block from a queue that has one.
func (q *fairQueue) popBlock() *outboundBlock {
	fl := q.bulk.Front()
	for fl.blockDeficit <= 0 {
		fl.blockDeficit += stream.MaxBlock
		q.bulk.PushBack(&fl.bulkNode, fl)
		fl = q.bulk.Front()
	}
	b := fl.blocks.Pop().outboundBlock
	fl.blockDeficit -= b.Size
	if !fl.blockMayLeave() {
		fl.bulkNode.Unlink()
	}
	return b
}

func (q *fairQueue) sweep() {
	for key, fl := range q.flows {
		fl.frames.Trim()
		if !fl.node.Linked() && !fl.bulkNode.Linked() {
			fl.idle++
		}
		if fl.idle > idleSweeps {
			delete(q.flows, key)
		}
	}
}
