package stream

import "encoding/binary"

// A OverflowQueue queues frames for which there is no room yet. It is empty when zero.
//
// It is a list of chunks, so that no call copies what is queued, however much that is,
// and so that its memory follows its length down as well as up.
type OverflowQueue struct {
	front, back *chunk
	head        int // in front
	len         int

	spare  *chunk // a stack
	spares int
	unused int // the fewest spares since the last Trim
}

// A chunk holds each frame's size and kind, and the frame.
type chunk struct {
	bytes []byte
	next  *chunk
}

const (
	spillHeader = 4
	chunkBytes  = 128 << 10
)

// Len returns the memory that the frames take.
func (s *OverflowQueue) Len() int { return s.len }

// Reserve lends size bytes for the next frame.
func (s *OverflowQueue) Reserve(size int) []byte {
	if need := spillHeader + size; s.back == nil || cap(s.back.bytes)-len(s.back.bytes) < need {
		s.extend(need)
	}
	start := len(s.back.bytes) + spillHeader
	return s.back.bytes[start : start+size : start+size]
}

func (s *OverflowQueue) extend(need int) {
	c := s.takeSpare()
	if c == nil || cap(c.bytes) < need {
		// Twice the need, since a writer may reserve far more than it commits.
		c = &chunk{bytes: make([]byte, 0, max(2*need, min(s.len, chunkBytes)))}
	}
	if s.len == 0 {
		s.front = c
	} else {
		s.back.next = c
	}
	s.back = c
}

func (s *OverflowQueue) takeSpare() *chunk {
	c := s.spare
	if c != nil {
		s.spare, c.next, s.spares = c.next, nil, s.spares-1
		s.unused = min(s.unused, s.spares)
	}
	return c
}

// Commit queues the first n bytes of the room.
func (s *OverflowQueue) Commit(kind Kind, n int) {
	b := binary.LittleEndian.AppendUint32(s.back.bytes, uint32(n)<<8|uint32(kind))
	s.back.bytes, s.len = b[:len(b)+n], s.len+spillHeader+n
}

// Front lends the oldest frame of a OverflowQueue that is not empty, until its next Reserve.
func (s *OverflowQueue) Front() (Kind, []byte) {
	b := s.front.bytes[s.head:]
	header := binary.LittleEndian.Uint32(b)
	return Kind(header), b[spillHeader:][:header>>8]
}

// Pop removes the oldest frame.
func (s *OverflowQueue) Pop() {
	_, frame := s.Front()
	s.head, s.len = s.head+spillHeader+len(frame), s.len-spillHeader-len(frame)
	for c := s.front; c != nil && s.head == len(c.bytes); c = s.front {
		if s.front, s.head = c.next, 0; s.front == nil {
			s.back = nil
		}
		c.bytes, c.next = c.bytes[:0], s.spare
		s.spare, s.spares = c, s.spares+1
	}
}

// Trim frees the memory that has not been needed since the last Trim.
func (s *OverflowQueue) Trim() {
	for range s.unused {
		s.takeSpare()
	}
	s.unused = s.spares
}
