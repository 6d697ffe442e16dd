package bench

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// batchWindows is the length of a timed batch. It is long enough for its start and its end not to count.
const batchWindows = 16

// A ProtocolReport holds what one core can send, and what it can receive, if the device costs nothing.
type ProtocolReport struct {
	Rounds int           `json:"rounds"`
	Rows   []ProtocolRow `json:"rows"`
}

// A ProtocolRow holds the medians over the rounds for one size, MTU and protection.
type ProtocolRow struct {
	Size       int             `json:"size"`
	MTU        int             `json:"mtu"`
	Protection xnic.Protection `json:"protection"`
	// Send and Receive are the payload divided by one side's time.
	Send    float64 `json:"send_bytes_per_second"`
	Receive float64 `json:"receive_bytes_per_second"`
	// PerFrame is the payload divided by the frames that the sender committed.
	PerFrame float64 `json:"bytes_per_frame"`
	Resent   uint64  `json:"resent"`
}

type protocolCase struct {
	mtu        int
	protection xnic.Protection
}

func (c protocolCase) String() string { return fmt.Sprintf("%s, MTU %d", c.protection, c.mtu) }

// Protocol measures two stacks that take turns on one core, over frames in memory.
func Protocol(h *Harness) (fmt.Stringer, error) {
	var cases []protocolCase
	for _, mtu := range []int{1500, 3000} {
		for _, protection := range []xnic.Protection{xnic.Sealed, xnic.Trusted} {
			if h.Protection == "" || h.Protection == protection {
				cases = append(cases, protocolCase{mtu: mtu, protection: protection})
			}
		}
	}
	if cases == nil || h.Device != "" || h.Attach != "" {
		return nil, errors.New("this benchmark has no device and no attach mode, and its protection is sealed or trusted")
	}
	var rounds [][][]ProtocolRow
	err := h.profiled("protocol", func() (err error) {
		rounds, err = alternate(h, cases, h.sweepProtocol)
		return err
	})
	if err != nil {
		return nil, err
	}
	rows := slices.Concat(collect(rounds, summarize)...)
	slices.SortStableFunc(rows, func(a, b ProtocolRow) int { return a.Size - b.Size })
	return ProtocolReport{Rounds: h.Rounds, Rows: rows}, nil
}

func (h *Harness) sweepProtocol(c protocolCase) (rows []ProtocolRow, err error) {
	p, err := newStackPair(c, h.key)
	if err != nil {
		return nil, err
	}
	for _, size := range h.Sizes {
		row := ProtocolRow{Size: size, MTU: c.mtu, Protection: c.protection}
		p.prepare(size)
		for _, phase := range []time.Duration{h.Duration / 5, h.Duration} { // The first is a warm-up.
			if err := errors.Join(h.ctx.Err(), p.measure(&row, phase)); err != nil {
				return nil, fmt.Errorf("at %s: %w", FormatSize(size), err)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// A stackPair streams messages from one stack to another.
type stackPair struct {
	sender, receiver stackEnd
	epoch            time.Time
	sent, received   []byte // one window, and two
}

// A stackEnd keeps two windows of sends or receives in progress.
type stackEnd struct {
	stack   *proto.Stack
	in, out *frameRing
	start   func(buffer []byte) *msg.Op
	buffers [][]byte  // which it uses in rotation
	ops     []*msg.Op // a ring of those in progress

	started, finished int // in this batch
	busy              time.Duration
}

func newStackPair(c protocolCase, key []byte) (*stackPair, error) {
	from := netip.MustParseAddrPort("192.0.2.1:7400")
	to := netip.MustParseAddrPort("192.0.2.2:7400")
	maxPayload := c.mtu - packet.Overhead(from.Addr())
	forth := newFrameRing(from, maxPayload)
	back := newFrameRing(to, maxPayload)
	p := &stackPair{sender: stackEnd{in: back, out: forth}, receiver: stackEnd{in: forth, out: back}, epoch: time.Now()}
	for _, e := range []*stackEnd{&p.sender, &p.receiver} {
		config := link.Config{
			Key: [xnic.KeySize]byte(key), Trusted: c.protection == xnic.Trusted, Name: e.out.from.String(),
			MaxPayload: maxPayload, Backlog: ringFrames / 2, Queues: 1, MaxPeers: 1, PeerTimeout: baseTimeout,
			Random: func(b []byte) { _, _ = rand.Read(b) }, // It never fails.
		}
		var err error
		e.stack, err = proto.New(e.out.from, e.out, config, msg.DefaultLimits(), func(msg.Event) {})
		if err != nil {
			return nil, err
		}
	}
	receiver, _ := p.sender.stack.Peer(to)
	p.sender.start = func(buffer []byte) *msg.Op {
		return p.sender.stack.Messages.Send(msg.Envelope{Peer: receiver, Tag: dataTag, More: true}, buffer)
	}
	sender, _ := p.receiver.stack.Peer(from)
	p.receiver.start = func(buffer []byte) *msg.Op {
		return p.receiver.stack.Messages.Recv(msg.Match{Peer: sender, Tag: dataTag}, buffer)
	}
	return p, nil
}

// prepare gives both ends the buffers of a stream.
func (p *stackPair) prepare(size int) {
	window := windowLength(size)
	p.sent = reserve(p.sent, window*size)
	p.received = reserve(p.received, 2*window*size)
	_, _ = rand.Read(p.sent) // It never fails.
	p.sender.buffers = slices.Collect(slices.Chunk(p.sent, size))
	p.receiver.buffers = slices.Collect(slices.Chunk(p.received, size))
	p.sender.ops = make([]*msg.Op, 2*window)
	p.receiver.ops = make([]*msg.Op, 2*window)
}

// measure runs batches for a time, fills in the row's figures, and checks the last two windows.
func (p *stackPair) measure(row *ProtocolRow, duration time.Duration) error {
	clear(p.received)
	p.sender.busy = 0
	p.receiver.busy = 0
	framesBefore := p.sender.out.committed
	resentBefore := p.sender.stack.Link.Stats.Resent
	var payload float64
	for payload == 0 || p.sender.busy+p.receiver.busy < duration {
		if err := p.stream(batchWindows * len(p.sender.buffers)); err != nil {
			return err
		}
		payload += float64(batchWindows * len(p.sent))
	}
	if !bytes.Equal(p.received[:len(p.sent)], p.sent) || !bytes.Equal(p.received[len(p.sent):], p.sent) {
		return errCorrupt
	}
	row.Send = payload / p.sender.busy.Seconds()
	row.Receive = payload / p.receiver.busy.Seconds()
	row.PerFrame = payload / float64(p.sender.out.committed-framesBefore)
	row.Resent = p.sender.stack.Link.Stats.Resent - resentBefore
	return nil
}

// stream gives the ends turns until count messages have passed. Each reading of the clock ends
// one turn and starts the next, so no time goes uncounted.
func (p *stackPair) stream(count int) error {
	ends := [...]*stackEnd{&p.receiver, &p.sender}
	for _, e := range ends {
		e.started = 0
		e.finished = 0
	}
	now := time.Since(p.epoch)
	deadline := now + baseTimeout + time.Duration(len(p.sent))*time.Second/slowestLink
	for p.sender.finished < count || p.receiver.finished < count {
		for _, e := range ends {
			if err := e.turn(now, count); err != nil {
				return err
			}
			began := now
			now = time.Since(p.epoch)
			e.busy += now - began
		}
		if now > deadline {
			return errStalled
		}
	}
	return nil
}

// turn starts operations, makes one step of an endpoint's loop, and collects what has finished.
func (e *stackEnd) turn(now time.Duration, count int) error {
	for ; e.started < min(count, e.finished+len(e.ops)); e.started++ {
		e.ops[e.started%len(e.ops)] = e.start(e.buffers[e.started%len(e.buffers)])
	}
	e.stack.Uncork()
	datagrams := e.in.receive()
	e.stack.Receive(now, datagrams)
	e.stack.Tick(now)
	if e.stack.Pending() {
		e.stack.Transmit(now)
	}
	for ; e.finished < e.started; e.finished++ {
		op := e.ops[e.finished%len(e.ops)]
		if !op.Done() {
			break
		}
		if _, err := op.Result(); err != nil {
			return err
		}
		e.stack.Messages.Release(op)
	}
	return nil
}

// String returns the report as a table.
func (r ProtocolReport) String() string {
	t := table{format: "%8s %5s  %-8s %8s %8s %9s %7s"}
	t.printf("Two stacks that take turns on one CPU, over frames in memory with no copy and no GSO.\n\n")
	t.printf("%42s\n", "GB/s of its time")
	t.row("size", "MTU", "", "sender", "receiver", "B a frame", "resent")
	for _, row := range r.Rows {
		t.row(FormatSize(row.Size), row.MTU, row.Protection, row.Send/1e9, row.Receive/1e9, row.PerFrame, row.Resent)
	}
	t.printf("\nRounds: %d. Figures are medians, counts are totals, and contents were checked.\n", r.Rounds)
	return t.String()
}
