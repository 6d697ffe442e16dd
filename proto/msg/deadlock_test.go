package msg

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/credit"
	"github.com/xnic-net/xnic/proto/wire"
)

// This file plays small programs on real engines, in every order in which their
// calls can be made and their records and transfers can arrive, and checks that all
// orders finish. docs/flow-control.md gives the argument that this checks.

// A slotChannel is full with one record, and delivers one at a time.
type slotChannel struct {
	channel.Pipe // for the methods that play no part
	near, far    *Peer
	records      [][]byte
	transfers    []slotTransfer
	room         [testRecord]byte
}

type slotTransfer struct {
	id   uint64
	data []byte
}

func (c *slotChannel) MaxRecord() int     { return testRecord }
func (c *slotChannel) Full() bool         { return len(c.records) > 0 }
func (c *slotChannel) Reserve(int) []byte { return c.room[:] }

func (c *slotChannel) Commit(n int, _ channel.Urgency) channel.Position {
	c.records = append(c.records, slices.Clone(c.room[:n]))
	return 0
}

func (c *slotChannel) StartTransfer(id uint64, data []byte) channel.Transfer {
	c.transfers = append(c.transfers, slotTransfer{id, data})
	return 1
}

func (c *slotChannel) deliverRecord() {
	record := c.records[0]
	c.records = c.records[1:]
	c.far.Consume(record)
	if !c.Full() {
		c.near.Writable()
	}
}

func (c *slotChannel) deliverTransfer() {
	t := c.transfers[0]
	c.transfers = c.transfers[1:]
	place, _ := c.far.Landing(t.id, 0, len(t.data))
	c.far.Landed(t.id, 0, copy(place, t.data))
}

// A call is "s" or "r" to start a send or a receive, or "w" to wait for all before it,
// then the peer and the tag: "s1a" starts sending tag a to rank 1.
type program []string

type rank struct {
	engine   *Engine
	program  program
	next     int
	peers    map[int]int
	ops      []*Op
	received map[*Op][]byte
}

type world struct {
	ranks    []*rank
	channels []*slotChannel
	size     int
}

func newWorld(programs []program, size int, limits Limits) *world {
	w := &world{size: size}
	for _, p := range programs {
		w.ranks = append(w.ranks, &rank{engine: newTestEngine(limits), program: p, peers: map[int]int{}, received: map[*Op][]byte{}})
	}
	for i, a := range w.ranks {
		for j, b := range w.ranks[:i] {
			there, back := new(slotChannel), new(slotChannel)
			there.near = a.engine.AddPeer(there, "")
			back.near = b.engine.AddPeer(back, "")
			there.far = back.near
			back.far = there.near
			a.peers[j] = there.near.number
			b.peers[i] = back.near.number
			there.near.Opened()
			back.near.Opened()
			there.deliverRecord()
			back.deliverRecord()
			w.channels = append(w.channels, there, back)
		}
	}
	return w
}

func (r *rank) blocked() bool {
	return r.next == len(r.program) ||
		r.program[r.next] == "w" && slices.ContainsFunc(r.ops, func(op *Op) bool { return !op.Done() })
}

func (r *rank) call(size int) {
	call := r.program[r.next]
	r.next++
	if call == "w" {
		return
	}
	peer, tag := r.peers[int(call[1]-'0')], uint64(call[2])
	if call[0] == 's' {
		r.ops = append(r.ops, r.engine.Send(Envelope{Peer: peer, Tag: tag}, pattern(int(tag), size)))
		return
	}
	buf := make([]byte, size)
	op := r.engine.Recv(Match{Peer: peer, Tag: tag}, buf)
	r.ops = append(r.ops, op)
	r.received[op] = buf
}

// moves returns all that can happen next.
func (w *world) moves() (moves []func()) {
	for _, r := range w.ranks {
		if !r.blocked() {
			moves = append(moves, func() { r.call(w.size) })
		}
	}
	for _, c := range w.channels {
		if len(c.records) > 0 {
			moves = append(moves, c.deliverRecord)
		}
		if len(c.transfers) > 0 {
			moves = append(moves, c.deliverTransfer)
		}
	}
	return moves
}

// state describes all that decides what can happen from here on.
func (w *world) state() string {
	var b []byte
	describe := func(op *Op) {
		b = append(b, byte(op.kind), byte(op.stage), byte(op.status.Tag), byte(op.name), byte(op.name>>32))
	}
	for _, r := range w.ranks {
		b = append(b, '|', byte(r.next))
		for _, op := range r.ops {
			describe(op)
		}
	}
	for _, c := range w.channels {
		in, out := &c.near.receiver, &c.near.sender
		b = appendNumbers(b, len(c.records), len(c.transfers), out.unpaid.Len(), out.granted.Len(), int(in.unpaidID))
		for _, record := range c.records {
			b = append(appendNumbers(b, len(record)), record...)
		}
		for _, t := range c.transfers {
			b = appendNumbers(b, int(t.id))
		}
		b = appendFlags(b, in.partial.message != nil)
		b = appendFields(b, reflect.ValueOf(&out.credit).Elem())
		b = appendCredit(b, &in.credit, &c.near.engine.pool)
		for op := range out.active.All() {
			describe(op)
		}
		b = append(b, '|')
		for m := range in.messages.All() {
			b = appendNumbers(b, int(m.Tag), int(m.Value.sendID), in.partial.writer.size)
			b = appendFlags(b, m.Value.state().taker != nil)
		}
		b = append(b, '|')
	}
	return string(b)
}

// appendNumbers does without package fmt, which would take half of the search's time.
func appendNumbers(b []byte, numbers ...int) []byte {
	for _, number := range numbers {
		b = binary.AppendVarint(b, int64(number))
	}
	return b
}

func appendFlags(b []byte, flags ...bool) []byte {
	for _, flag := range flags {
		b = strconv.AppendBool(b, flag)
	}
	return b
}

// appendFields describes the numbers and flags of a struct.
func appendFields(b []byte, fields reflect.Value) []byte {
	for i := range fields.NumField() {
		field := fields.Field(i)
		if field.CanInt() {
			b = appendNumbers(b, int(field.Int()))
		} else if field.Kind() == reflect.Bool {
			b = appendFlags(b, field.Bool())
		}
	}
	return b
}

// appendCredit describes a peer's receive credit, and its places in the pool's lists.
func appendCredit(b []byte, r *credit.Receiver, pool *credit.Pool) []byte {
	fields := reflect.ValueOf(r).Elem()
	b = appendFields(b, fields)
	for _, name := range [][2]string{{"holderNode", "holders"}, {"starvedNode", "starved"}} {
		node, first := fields.FieldByName(name[0]), reflect.ValueOf(pool).Elem().FieldByName(name[1]).FieldByName("head")
		b = appendFlags(b, node.FieldByName("list").IsNil(), first.Pointer() == node.UnsafeAddr())
	}
	return b
}

// verdict says what is wrong with a world in which nothing more can happen.
func (w *world) verdict() string {
	for i, r := range w.ranks {
		if r.next < len(r.program) {
			return fmt.Sprintf("rank %d is stuck at call %d", i, r.next)
		}
		for _, op := range r.ops {
			buf, isReceive := r.received[op]
			if op.err != nil || isReceive && !bytes.Equal(buf, pattern(int(op.status.Tag), w.size)) {
				return fmt.Sprintf("rank %d has a damaged message, or %v", i, op.err)
			}
		}
		if s := r.engine.Stats(); s.Queued+s.UnexpectedBytes+s.Buffers != 0 {
			return fmt.Sprintf("rank %d is left with %+v", i, s)
		}
	}
	return ""
}

// maxMoves is several times what any of the programs needs.
const maxMoves = 200

// explore visits every state once. Engines cannot be copied, so each is reached by
// replaying the choices that lead to it.
func explore(start func() *world) (states int, fault string) {
	seen := map[string]bool{}
	for pending := [][]int{nil}; len(pending) > 0; {
		path := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		w := start()
		for _, choice := range path {
			w.moves()[choice]()
		}
		for state := w.state(); !seen[state]; state = w.state() {
			seen[state] = true
			if len(path) > maxMoves {
				return len(seen), fmt.Sprintf("records go to and fro without end, after the choices %v", path)
			}
			moves := w.moves()
			if len(moves) == 0 {
				if fault := w.verdict(); fault != "" {
					return len(seen), fmt.Sprintf("%s, after the choices %v", fault, path)
				}
				break
			}
			for choice := 1; choice < len(moves); choice++ {
				pending = append(pending, append(slices.Clone(path), choice))
			}
			path = append(path, 0)
			moves[0]()
		}
	}
	return len(seen), ""
}

func parsePrograms(text string) (programs []program) {
	for part := range strings.SplitSeq(text, "|") {
		programs = append(programs, strings.Fields(part+" w"))
	}
	return programs
}

// oneSlot returns limits with room for one unexpected message of a size, and one copy.
func oneSlot(size int) Limits {
	limits := DefaultLimits()
	limits.Unexpected = credit.Charge(size) * 3 / 2
	limits.Held = channel.Headroom + testRecord
	return limits
}

var classSizes = map[string]int{"short": 8, "eager": testRecord - wire.ShortOverhead + 1, "rendezvous": testEager + 1}

func TestNoOrderOfEventsDeadlocks(t *testing.T) {
	for name, text := range map[string]string{
		"both send first":      "s1a s1b r1a r1b | s0a r0a r0b s0b",
		"the last is wanted":   "s1a s1b s1c | r0c w r0b w r0a",
		"blocking, in step":    "s1a w r1b w s1c w | r0a w s0b w r0c w",
		"two flood one":        "r2b w r1a r2a | s0a | s0a s0b",
		"each sends to a next": "s1a r2a | s2a r0a | r1a w s0a",
	} {
		for class, size := range classSizes {
			noRoom := DefaultLimits()
			noRoom.Unexpected = 1
			noRoom.Held = 0
			for room, limits := range map[string]Limits{"one slot": oneSlot(size), "no slot": noRoom} {
				t.Run(name+"/"+class+"/"+room, func(t *testing.T) {
					t.Parallel()
					states, fault := explore(func() *world { return newWorld(parsePrograms(text), size, limits) })
					t.Logf("%d states", states)
					if fault != "" {
						t.Error(fault)
					}
				})
			}
		}
	}
}

// A program that relies on buffering does deadlock, which shows that the search can
// find one, and that one slot is really one.
func TestTheSearchFindsADeadlock(t *testing.T) {
	limits := oneSlot(8)
	limits.Held = 0
	for text, deadlocks := range map[string]bool{
		"s1a w r1a | s0a w r0a":                 false,
		"s1a s1b w r1a r1b | s0a s0b w r0a r0b": true,
	} {
		_, fault := explore(func() *world { return newWorld(parsePrograms(text), 8, limits) })
		if strings.Contains(fault, "stuck") != deadlocks {
			t.Errorf("%s: the search says %q", text, fault)
		}
	}
}
