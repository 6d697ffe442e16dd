package bench

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
)

const (
	// A frame is the ID of a call, the size of its body in four bytes, and the body.
	frameHeaderSize = wordSize + 4
	// A writer yields once before it writes less than smallWrite, as gRPC's does.
	smallWrite = 1000
)

// A multiplexer carries many calls over one TLS connection. One goroutine reads, and another
// writes all the frames that have gathered since its last write.
type multiplexer struct {
	conn *tls.Conn
	wake chan struct{} // tells the writer that queued is no longer empty

	mu     sync.Mutex
	queued []byte
}

// newMultiplexer does the handshake, and starts the writer.
func newMultiplexer(w *worker, socket net.Conn) (*multiplexer, error) {
	conn, err := w.secure(socket)
	if err != nil {
		return nil, err
	}
	m := &multiplexer{conn: conn, wake: make(chan struct{}, 1)}
	go m.writeFrames()
	return m, nil
}

// send queues a frame. The queue is bounded, since each caller has only one call in progress.
func (m *multiplexer) send(id uint64, body []byte) {
	m.mu.Lock()
	first := len(m.queued) == 0
	m.queued = binary.BigEndian.AppendUint64(m.queued, id)
	m.queued = binary.BigEndian.AppendUint32(m.queued, uint32(len(body)))
	m.queued = append(m.queued, body...)
	m.mu.Unlock()
	if first {
		m.wake <- struct{}{}
	}
}

// writeFrames leaves it to the reader to report a broken connection.
func (m *multiplexer) writeFrames() {
	var batch []byte
	for range m.wake {
		m.mu.Lock()
		if len(m.queued) < smallWrite {
			m.mu.Unlock()
			runtime.Gosched()
			m.mu.Lock()
		}
		batch, m.queued = m.queued, batch[:0]
		m.mu.Unlock()
		_, _ = m.conn.Write(batch)
	}
}

// readFrames lends each frame's body to deliver, until the peer closes the connection.
func (m *multiplexer) readFrames(deliver func(id uint64, body []byte)) error {
	reader := bufio.NewReaderSize(m.conn, 32<<10)
	header := make([]byte, frameHeaderSize)
	buffer := make([]byte, maxCallSize)
	for {
		_, err := io.ReadFull(reader, header)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(header[wordSize:])
		if size > maxCallSize {
			return errCorrupt
		}
		if _, err := io.ReadFull(reader, buffer[:size]); err != nil {
			return err
		}
		deliver(binary.BigEndian.Uint64(header), buffer[:size])
	}
}

// caller starts the reader, and returns the function through which a load's callers call.
func (m *multiplexer) caller(l load) CallFunc {
	type slot struct {
		echo    []byte // belongs to the reader while a call is in progress
		arrived chan struct{}
	}
	slots := make([]slot, l.Callers)
	for i := range slots {
		slots[i] = slot{echo: make([]byte, 0, l.largestCall()), arrived: make(chan struct{}, 1)}
	}
	slotOf := func(id uint64) *slot { return &slots[id%uint64(len(slots))] }
	deliver := func(id uint64, body []byte) {
		s := slotOf(id)
		s.echo = append(s.echo[:0], body...)
		s.arrived <- struct{}{}
	}
	// If the connection breaks, the callers report time-outs.
	go func() { _ = m.readFrames(deliver) }()
	return func(ctx context.Context, id uint64, request, _ []byte) ([]byte, error) {
		s := slotOf(id)
		m.send(id, request)
		select {
		case <-s.arrived:
			return s.echo, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// echo answers each call from a new goroutine, until the peer closes the connection.
func (m *multiplexer) echo() error {
	return m.readFrames(func(id uint64, body []byte) { go m.send(id, bytes.Clone(body)) })
}

func measureTLSCalls(w *worker) (any, error) {
	m, err := newMultiplexer(w, w.socket)
	if err != nil {
		return nil, err
	}
	return w.timeCalls(m.caller(w.Load))
}

func serveTLSCalls(w *worker) error {
	if err := w.openEchoSocket(); err != nil {
		return err
	}
	m, err := newMultiplexer(w, w.socket)
	if err != nil {
		return err
	}
	return m.echo()
}

// Multiplexer is the baseline of Callers, as a service.
var Multiplexer = Service{Start: startMultiplexer, Measure: measureMultiplexer}

func startMultiplexer(e *End) error {
	listener, err := e.Listen()
	if err != nil {
		return err
	}
	// After a failure here, the client reports a time-out.
	go func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		m, err := newMultiplexer(e.worker, socket)
		if err != nil {
			return
		}
		_ = m.echo()
	}()
	return nil
}

func measureMultiplexer(e *End) ([]Quantity, error) {
	socket, err := e.Dial(e.ctx, "tcp", e.Remotes[0].String())
	if err != nil {
		return nil, err
	}
	m, err := newMultiplexer(e.worker, socket)
	if err != nil {
		return nil, err
	}
	return e.timeCalls(m.caller(e.Load))
}
