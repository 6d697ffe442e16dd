package channel

import (
	"bytes"
	"slices"
	"testing"
)

var _ Channel = (*Pipe)(nil)

// An end is a handler that keeps what it is given.
type end struct {
	Handler
	records   []byte
	buffers   map[uint64][]byte // by transfer; others are discarded
	landed    []uint64
	writable  int
	onConsume func()
}

func (e *end) Consume(b []byte) int {
	if e.onConsume != nil {
		e.onConsume()
	}
	e.records = append(e.records, b...)
	return len(b)
}

func (e *end) Landing(id, offset uint64, size int) ([]byte, Landing) {
	if e.buffers[id] == nil {
		return nil, Discard
	}
	return e.buffers[id][offset:][:size], Direct
}

func (e *end) Landed(id, _ uint64, _ int) { e.landed = append(e.landed, id) }
func (e *end) Writable()                  { e.writable++ }

func newPipe() (p *Pipe, near, far *end) {
	near = new(end)
	far = new(end)
	return &Pipe{Near: near, Far: far, Record: 8, Room: 10, Burst: 4}, near, far
}

func write(p *Pipe, record string) Position {
	return p.Commit(copy(p.Reserve(len(record)), record), Soon)
}

func drain(p *Pipe) {
	for p.Pending() {
		p.Deliver()
	}
}

func TestRecordsMoveOnlyInDeliver(t *testing.T) {
	p, _, far := newPipe()
	if first, second := write(p, "abc"), write(p, "de"); first != 3 || second != 5 {
		t.Errorf("positions %d and %d, want 3 and 5", first, second)
	}
	if len(far.records) != 0 || p.Confirmed() != 0 || !p.Pending() {
		t.Errorf("before Deliver: %q arrived, %d confirmed, pending %v", far.records, p.Confirmed(), p.Pending())
	}
	p.Deliver()
	if string(far.records) != "abcde" || p.Confirmed() != 5 || p.Pending() {
		t.Errorf("after Deliver: %q arrived, %d confirmed, pending %v", far.records, p.Confirmed(), p.Pending())
	}
}

func TestAHandlerMayWriteWhileItReads(t *testing.T) {
	p, _, far := newPipe()
	answers := []string{"two", "three"}
	var last Position
	far.onConsume = func() {
		if len(answers) > 0 {
			last = write(p, answers[0])
			answers = answers[1:]
		}
	}
	write(p, "one")
	drain(p)
	if string(far.records) != "onetwothree" || last != p.Confirmed() {
		t.Errorf("%q arrived; position %d, confirmed %d", far.records, last, p.Confirmed())
	}
}

func TestAFullPipeSaysWhenItHasRoom(t *testing.T) {
	p, near, far := newPipe()
	write(p, "roomy")
	p.Deliver()
	if near.writable != 0 {
		t.Error("Writable was called for a pipe that was never full")
	}
	for !p.Full() {
		write(p, "12345")
	}
	write(p, "over")
	p.Deliver()
	if near.writable != 1 || p.Full() || string(far.records) != "roomy1234512345over" {
		t.Errorf("%d calls of Writable, full %v, %q arrived", near.writable, p.Full(), far.records)
	}
}

func TestTransfersMoveABurstAtATime(t *testing.T) {
	p, _, far := newPipe()
	data := []byte("0123456789")
	far.buffers = map[uint64][]byte{1: make([]byte, 10), 3: make([]byte, 10), 4: make([]byte, 10)}
	p.StartTransfer(1, data)
	p.StartTransfer(2, data) // not wanted
	stopped := p.StartTransfer(3, data)
	p.StartTransfer(4, data)
	p.Deliver()
	write(p, "record")
	p.Deliver()
	if string(far.records) != "record" || len(far.landed) != 2 {
		t.Errorf("%q arrived after %d bursts, want the record with the second", far.records, len(far.landed))
	}
	p.StopTransfer(stopped)
	drain(p)
	if want := []uint64{1, 1, 1, 4, 4, 4}; !slices.Equal(far.landed, want) {
		t.Errorf("bursts landed for %v, want %v", far.landed, want)
	}
	if !bytes.Equal(far.buffers[1], data) || !bytes.Equal(far.buffers[4], data) {
		t.Errorf("the buffers hold %q and %q", far.buffers[1], far.buffers[4])
	}
}

func TestCloseKeepsRecordsOnlyToLinger(t *testing.T) {
	for linger, want := range map[bool]string{true: "lastwords!", false: ""} {
		p, near, far := newPipe()
		far.buffers = map[uint64][]byte{1: make([]byte, 4)}
		p.StartTransfer(1, []byte("data"))
		write(p, "last")
		write(p, "words!")
		p.Close(linger)
		drain(p)
		if string(far.records) != want || len(far.landed) != 0 || near.writable != 0 {
			t.Errorf("linger %v: %q arrived, %d bursts, %d calls of Writable", linger, far.records, len(far.landed), near.writable)
		}
	}
}
