package msg

import (
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/wire"
)

// A partialMessage is an eager message that is still arriving. It is matched only once it is
// whole, so that canceling a receive can never lose it. But if a receive that names its peer is
// posted, nothing else can take either of them meanwhile. So the parts go straight to that
// receive's buffer, and move to cells only if the receive ends first.
type partialMessage struct {
	message *message
	writer  payloadWriter
	receive *Op // nil unless the parts go to its buffer
	inPlace int // how many bytes are in that buffer
}

func (p *partialMessage) missing() int { return p.message.Value.size - p.writer.size - p.inPlace }

func (p *partialMessage) write(cells *pool.Pool[cell], data []byte) {
	if p.receive != nil {
		p.inPlace += linecopy.Copy(p.receive.buf[p.inPlace:], data)
	} else {
		p.writer.write(cells, data)
	}
}

// moveToCells gives the receive its buffer back.
func (p *partialMessage) moveToCells(cells *pool.Pool[cell]) {
	p.writer.write(cells, p.receive.buf[:p.inPlace])
	p.receive = nil
	p.inPlace = 0
}

// fillsInPlace reports whether a posted receive's buffer holds a part of an eager message.
func (op *Op) fillsInPlace() bool { return op.peer != nil && op.peer.receiver.partial.receive == op }

func (in *receiver) onEager(r *wire.Record) violation {
	e, size := in.peer.engine, r.Words[1]
	if size == uint64(len(r.Payload)) {
		return in.onWhole(r, &e.stats.EagerReceived)
	}
	if fault := in.admitPaid(r, size); fault != "" {
		return fault
	}
	m := in.newMessage(r, int(size))
	in.partial = partialMessage{message: m, writer: in.store(m, nil)}
	op, _ := e.matcher.directReceive(in.peer, m.Key())
	// An earlier announced message could be put back and take the receive, whose buffer would then hold stray bytes.
	if op != nil && op.kind == kindRecv && op.peer == in.peer && len(op.buf) >= int(size) && len(in.announcements) == 0 {
		in.partial.receive = op
	}
	return in.onMore(r.Payload)
}

func (in *receiver) onMore(data []byte) violation {
	e, m, op := in.peer.engine, in.partial.message, in.partial.receive
	if m == nil || len(data) > in.partial.missing() {
		return "payload beyond the end of a message"
	}
	in.partial.write(&e.store.cells, data)
	if in.partial.missing() > 0 {
		return ""
	}
	in.partial = partialMessage{}
	in.received++
	e.stats.EagerReceived++
	// Any sooner, and the credit would leave alone instead of with the reply.
	in.credit.Replenish()
	if op == nil {
		e.matcher.arrive(m)
		return ""
	}
	op.status = statusOf(m)
	e.matcher.progress++
	e.stalls.onTaken(in.peer, op)
	in.free(m)
	e.ops.finish(op, nil)
	return ""
}
