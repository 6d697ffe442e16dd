package msg

import (
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/credit"
)

// A cell holds a part of a payload. With one size, memory that any message frees serves any other.
type cell struct {
	next *cell
	data [credit.CellBytes]byte
}

// A payload is the stored bytes of an unexpected message.
type payload struct {
	inline [credit.InlineBytes]byte
	first  *cell
}

// read fills buf, which is no longer than the payload.
func (p *payload) read(buf []byte) {
	buf = buf[copy(buf, p.inline[:]):]
	for from := p.first; len(buf) > 0; from = from.next {
		buf = buf[copy(buf, from.data[:]):]
	}
}

func (p *payload) free(cells *pool.Pool[cell]) {
	for p.first != nil {
		first := p.first
		p.first = first.next
		first.next = nil
		cells.Put(first)
	}
}

// A payloadWriter fills a payload, in one part or several.
type payloadWriter struct {
	payload *payload
	size    int
	last    *cell
	used    int // of last
}

func (w *payloadWriter) write(cells *pool.Pool[cell], data []byte) {
	start := w.size
	w.size += len(data)
	if start < credit.InlineBytes {
		data = data[copy(w.payload.inline[start:], data):]
	}
	for len(data) > 0 {
		if w.last == nil || w.used == credit.CellBytes {
			w.extend(cells.Get())
		}
		n := copy(w.last.data[w.used:], data)
		w.used += n
		data = data[n:]
	}
}

func (w *payloadWriter) extend(next *cell) {
	if w.last == nil {
		w.payload.first = next
	} else {
		w.last.next = next
	}
	w.last = next
	w.used = 0
}
