package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"time"
)

const (
	// A window is 64 messages, as in the OSU benchmarks, or fewer where they would exceed windowBytes.
	windowMessages = 64
	windowBytes    = 4 << 20

	maxCount = 1 << 24

	// A batch is brief unless one iteration is long. So its timeout is baseTimeout plus the time
	// for one iteration on a link of slowestLink bytes a second.
	baseTimeout = 5 * time.Second
	slowestLink = 1 << 20
)

func windowLength(size int) int { return min(max(windowBytes/max(size, 1), 1), windowMessages) }

// A command starts each step of a session. The server replies to it, and then both ends act.
type command struct {
	Op          uint32
	Size, Count uint32
}

const (
	opEcho     = iota + 1 // send back Count messages
	opStream              // receive Count windows
	opChecksum            // report the checksum of the last window, and erase it
	opCounters            // report the counters
	opFinish              // report the counters, and end the session
)

type reply struct {
	Refused  bool
	Checksum uint32
	Traffic  Traffic
	CPU      time.Duration // that the server has used
}

func (c command) validate() error {
	if c.Op < opEcho || c.Op > opFinish || c.Size < 1 || c.Size > maxSize || c.Count > maxCount {
		return fmt.Errorf("command %+v is beyond the limits of %s and %d repeats", c, FormatSize(maxSize), maxCount)
	}
	return nil
}

// span returns the bytes in a window.
func (c command) span() int { return int(c.Size) * windowLength(int(c.Size)) }

func (c command) window(memory []byte) [][]byte {
	return slices.Collect(slices.Chunk(memory[:c.span()], int(c.Size)))
}

func (c command) timeout() time.Duration {
	return baseTimeout + time.Duration(c.span())*time.Second/slowestLink
}

func put[T command | reply](t transport, value T) error {
	encoded, err := binary.Append(nil, binary.BigEndian, value)
	if err != nil {
		return err
	}
	return t.send(encoded)
}

func get[T command | reply](t transport) (value T, err error) {
	encoded := make([]byte, binary.Size(value))
	err = t.receive(encoded)
	if err == nil {
		_, err = binary.Decode(encoded, binary.BigEndian, &value)
	}
	return value, err
}

// A server is the passive end of one session.
type server struct {
	transport
	memory []byte
}

// serve executes one client's commands until it finishes.
func serve(t transport) error {
	s := server{transport: t}
	for last := (command{Size: 1}); last.Op != opFinish; {
		t.setTimeout(last.timeout())
		c, err := get[command](t)
		if err != nil {
			return err
		}
		if err := c.validate(); err != nil {
			return errors.Join(err, put(t, reply{Refused: true}))
		}
		if err := s.execute(c); err != nil {
			return err
		}
		last = c
	}
	return nil
}

func (s *server) execute(c command) error {
	s.setTimeout(c.timeout())
	s.memory = reserve(s.memory, c.span())
	window := c.window(s.memory)
	var r reply
	switch c.Op {
	case opChecksum:
		r.Checksum = crc32.ChecksumIEEE(s.memory)
		clear(s.memory)
	case opCounters, opFinish:
		r.Traffic = s.traffic()
		r.CPU = processTime()
	}
	if err := put(s, r); err != nil {
		return err
	}
	switch c.Op {
	case opEcho:
		return s.echo(window[0], int(c.Count))
	case opStream:
		return s.receiveStream(window, int(c.Count))
	}
	return nil
}

func (s *server) echo(message []byte, count int) error {
	for range count {
		if err := s.receive(message); err != nil {
			return err
		}
		if err := s.send(message); err != nil {
			return err
		}
	}
	return nil
}

// reserve returns size bytes, from memory if that has room. It collects garbage
// after allocating, which would otherwise happen during a measurement.
func reserve(memory []byte, size int) []byte {
	if size > cap(memory) {
		memory = make([]byte, max(size, windowBytes))
		runtime.GC()
	}
	return memory[:size]
}
