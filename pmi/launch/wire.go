package launch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
)

// An agent opens with the greeting and the version, in one byte. Frames follow in both
// directions: a kind, the body's length in 32 bits, and the body.
const (
	greeting    = "\x00xnic agent\x00"
	wireVersion = 2
	headerSize  = 5

	maxBanner = 1 << 20 // that a login may print before the greeting
	maxChunk  = 3 * maxLine
	maxGob    = 32 << 20
)

type kind uint8

const (
	kindStdin  kind = iota // down: bytes for rank 0; none is the end
	kindStdout             // up: whole lines
	kindStderr             // up: whole lines

	kindCredit    // the stream, of which one more chunk may be sent
	kindHeartbeat // empty
	kindPuts      // []pmi.Pair, for the next kindBarrier
	kindBarrier   // up: the whole subtree has entered; down: leave

	kindAssign // down: assignment
	kindSignal // down: a signal for the ranks
	kindStop   // down: a signal for the ranks, which ends the job
	kindPause  // down: the launcher is about to be suspended, so expect no heartbeats
	kindResume // down: it is back

	kindWaiting  // up: a rank has entered the current barrier
	kindDeparted // up: Failure, which applies if a rank ever waits in a barrier
	kindFailure  // up: Failure
	kindDone     // up: []HostReport; the subtree has ended, and all its output is sent

	kinds
	streams = kindStderr + 1
)

// bounds returns the least and the most that a body may hold.
func (k kind) bounds() (least, most int) {
	switch k {
	case kindStdin, kindStdout, kindStderr:
		return 0, maxChunk
	case kindCredit, kindSignal, kindStop:
		return 1, 1
	case kindPuts, kindAssign, kindDeparted, kindFailure, kindDone:
		return 1, maxGob
	}
	return 0, 0
}

type frame struct {
	kind kind
	body []byte
}

func (f frame) unexpected() error { return fmt.Errorf("unexpected message of kind %d", f.kind) }

func (f frame) writeTo(w io.Writer) error {
	header := binary.BigEndian.AppendUint32([]byte{byte(f.kind)}, uint32(len(f.body)))
	if _, err := w.Write(header); err != nil {
		return err
	}
	_, err := w.Write(f.body)
	return err
}

func readFrame(r io.Reader) (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	k := kind(header[0])
	size := int(binary.BigEndian.Uint32(header[1:]))
	if least, most := k.bounds(); k >= kinds || size < least || size > most {
		return frame{}, fmt.Errorf("stray bytes %q in place of a message", header)
	}
	f := frame{kind: k, body: make([]byte, size)}
	_, err := io.ReadFull(r, f.body)
	return f, err
}

// encode makes a frame of a value. Gob, unlike JSON, leaves invalid UTF-8 alone.
func encode[T any](k kind, value T) frame {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(value); err != nil {
		panic(err) // Only a type of ours that gob cannot carry gets here.
	}
	return frame{kind: k, body: body.Bytes()}
}

func decode[T any](f frame) (value T, err error) {
	if err := gob.NewDecoder(bytes.NewReader(f.body)).Decode(&value); err != nil {
		return value, fmt.Errorf("damaged message of kind %d: %w", f.kind, err)
	}
	return value, nil
}

func greet(w io.Writer) error {
	_, err := w.Write(append([]byte(greeting), wireVersion))
	return err
}

// awaitGreeting skips what a login prints before the agent starts, and returns it.
func awaitGreeting(r *bufio.Reader) (banner []byte, err error) {
	for !bytes.HasSuffix(banner, []byte(greeting)) {
		if len(banner) == maxBanner {
			return banner, errors.New("the login prints without end")
		}
		b, err := r.ReadByte()
		if err != nil {
			return banner, err
		}
		banner = append(banner, b)
	}
	version, err := r.ReadByte()
	if err == nil && version != wireVersion {
		err = fmt.Errorf("its xnic speaks version %d of the launcher's protocol, and this one %d: install the same xnic on every host",
			version, wireVersion)
	}
	return banner[:len(banner)-len(greeting)], err
}
