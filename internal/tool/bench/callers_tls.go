package bench

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"sync"
)

const (
	// A frame is the ID of a call and then its body.
	frameSize = wordSize + callSize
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
func newMultiplexer(w *worker) (*multiplexer, error) {
	conn, err := w.secure(w.socket)
	if err != nil {
		return nil, err
	}
	m := &multiplexer{conn: conn, wake: make(chan struct{}, 1)}
	go m.writeFrames()
	return m, nil
}

// send queues a frame. The queue is bounded, since each caller has only one call in progress.
func (m *multiplexer) send(id uint64, body *callBody) {
	m.mu.Lock()
	first := len(m.queued) == 0
	m.queued = binary.BigEndian.AppendUint64(m.queued, id)
	m.queued = append(m.queued, body[:]...)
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

// readFrames passes each frame to deliver, until the peer closes the connection.
func (m *multiplexer) readFrames(deliver func(id uint64, body callBody)) error {
	reader := bufio.NewReaderSize(m.conn, 32<<10)
	frame := make([]byte, frameSize)
	for {
		_, err := io.ReadFull(reader, frame)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		deliver(binary.BigEndian.Uint64(frame), callBody(frame[wordSize:]))
	}
}

func measureTLSCalls(w *worker) (any, error) {
	m, err := newMultiplexer(w)
	if err != nil {
		return nil, err
	}
	responses := make([]chan callBody, w.Load.Callers)
	for i := range responses {
		responses[i] = make(chan callBody, 1)
	}
	responseTo := func(id uint64) chan callBody { return responses[id%uint64(len(responses))] }
	// If the connection breaks, the callers report time-outs.
	go func() { _ = m.readFrames(func(id uint64, body callBody) { responseTo(id) <- body }) }()
	return w.timeCalls(func(ctx context.Context, id uint64, request, response *callBody) error {
		m.send(id, request)
		select {
		case *response = <-responseTo(id):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func serveTLSCalls(w *worker) error {
	if err := w.openEchoSocket(); err != nil {
		return err
	}
	m, err := newMultiplexer(w)
	if err != nil {
		return err
	}
	return m.readFrames(func(id uint64, body callBody) { go m.send(id, &body) })
}
