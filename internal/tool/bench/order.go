package bench

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"
)

const (
	// A window is 64 messages, or fewer where they would exceed windowBytes.
	windowMessages = 64
	windowBytes    = 4 << 20

	maxCount = 1 << 24

	// A batch is brief unless one pass alone is long, so it is allowed basePatience
	// and the time for one pass on a link as slow as slowestLink, in bytes a second.
	basePatience = 5 * time.Second
	slowestLink  = 1 << 20
)

// A verb is what a client wants of the server.
type verb uint32

const (
	echo   verb = iota + 1 // send back Count messages
	absorb                 // receive Count windows
	digest                 // give the checksum of the last window, and erase it
	tally                  // give your counters
	finish                 // give your counters, and end the session
)

// An order starts each step of a session. The server answers it, and then both act.
type order struct {
	Verb        verb
	Size, Count uint32
}

type answer struct {
	Refused  bool
	Checksum uint32
	Traffic  Traffic
}

func (o order) validate() error {
	if o.Verb < echo || o.Verb > finish || o.Size < 1 || o.Size > maxSize || o.Count > maxCount {
		return fmt.Errorf("order %+v is beyond the limits of %s and %d repeats", o, formatSize(maxSize), maxCount)
	}
	return nil
}

// span returns the bytes in a window.
func (o order) span() int {
	size := max(int(o.Size), 1)
	return size * max(min(windowBytes/size, windowMessages), 1)
}

func (o order) window(memory []byte) [][]byte {
	return slices.Collect(slices.Chunk(memory[:o.span()], int(o.Size)))
}

func (o order) patience() time.Duration {
	return basePatience + time.Duration(o.span())*time.Second/slowestLink
}

func put[T order | answer](t transport, value T) error {
	encoded, err := binary.Append(nil, binary.BigEndian, value)
	if err != nil {
		return err
	}
	return t.send(encoded)
}

func get[T order | answer](t transport) (value T, err error) {
	encoded := make([]byte, binary.Size(value))
	if err = t.receive(encoded); err == nil {
		_, err = binary.Decode(encoded, binary.BigEndian, &value)
	}
	return value, err
}
