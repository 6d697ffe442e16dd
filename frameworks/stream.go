package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

const (
	// period is that of a stream's bytes. It is prime, so that a lost or repeated write or packet shows.
	period   = 65521
	readSize = 256 << 10
)

// A pattern holds a stream's bytes from any position on.
type pattern []byte

func newPattern(longestSpan int) pattern {
	random := make([]byte, period)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It never fails.
	return bytes.Repeat(random, longestSpan/period+2)
}

func (p pattern) span(position uint64, size int) []byte { return p[position%period:][:size] }

func startStream(e *bench.End) error {
	listener, err := e.Listen()
	if err != nil {
		return err
	}
	if e.TLS != nil {
		listener = tls.NewListener(listener, e.TLS)
	}
	inBackground(func() error {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		return checkStream(conn)
	})
	return nil
}

// checkStream compares every byte with the pattern, and answers the stream's end with its length.
func checkStream(conn net.Conn) error {
	want := newPattern(readSize)
	buffer := make([]byte, readSize)
	var position uint64
	for {
		n, err := conn.Read(buffer)
		if !bytes.Equal(buffer[:n], want.span(position, n)) {
			return fmt.Errorf("the %d bytes at %d are not those that were sent", n, position)
		}
		position += uint64(n)
		if errors.Is(err, io.EOF) {
			return binary.Write(conn, binary.BigEndian, position)
		} else if err != nil {
			return err
		}
	}
}

// A streamWriter writes the pattern in pieces of one size.
type streamWriter struct {
	conn    net.Conn
	pattern pattern
	size    int
	written uint64
}

func (w *streamWriter) writeFor(duration time.Duration) error {
	now := time.Now()
	end := now.Add(duration)
	for now.Before(end) {
		if err := w.conn.SetDeadline(now.Add(timeout)); err != nil {
			return err
		}
		if _, err := w.conn.Write(w.pattern.span(w.written, w.size)); err != nil {
			return err
		}
		w.written += uint64(w.size)
		now = time.Now()
	}
	return nil
}

// finish returns once the server has read and checked everything.
func (w *streamWriter) finish() error {
	if err := w.conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	var received uint64
	if err := binary.Read(w.conn, binary.BigEndian, &received); err != nil {
		return err
	}
	if received != w.written {
		return fmt.Errorf("the server has read %d bytes of %d", received, w.written)
	}
	return nil
}

func measureStream(e *bench.End) ([]bench.Quantity, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := e.Dial(ctx, "tcp", e.Remotes[0].String())
	if err != nil {
		return nil, err
	}
	if e.TLS != nil {
		conn = tls.Client(conn, e.TLS)
	}
	w := streamWriter{conn: conn, pattern: newPattern(e.Load.WriteSize), size: e.Load.WriteSize}
	if err := w.writeFor(e.Duration / 5); err != nil {
		return nil, err
	}
	warmUp := w.written
	start := time.Now()
	if err := w.writeFor(e.Duration); err != nil {
		return nil, err
	}
	if err := w.finish(); err != nil {
		return nil, err
	}
	return []bench.Quantity{{Name: "MB/s", Value: float64(w.written-warmUp) / time.Since(start).Seconds() / 1e6}}, nil
}
