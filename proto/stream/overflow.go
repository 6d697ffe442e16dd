package stream

const (
	entryHeaderLen = 4 // a frame's size and kind
	chunkBytes     = 128 << 10
)

// An OverflowQueue holds frames for which a transport has no room yet. It is empty when zero.
// It is a list of chunks, so that it grows without copying and its memory can shrink again.
type OverflowQueue struct {
	front, back *chunk
	head        int // the offset of the oldest entry in front
	len         int

	spare     *chunk // a stack
	spares    int
	minSpares int // since the last Trim
}

type chunk struct {
	bytes []byte
	next  *chunk
}

// Len returns the memory that the frames take.
func (q *OverflowQueue) Len() int { return q.len }

// Reserve lends size bytes for the next frame.
func (q *OverflowQueue) Reserve(size int) []byte {
	if need := entryHeaderLen + size; q.back == nil || cap(q.back.bytes)-len(q.back.bytes) < need {
		q.extend(need)
	}
	start := len(q.back.bytes) + entryHeaderLen
	return q.back.bytes[start : start+size : start+size]
}

func (q *OverflowQueue) extend(need int) {
	c := q.takeSpare()
	if c == nil || cap(c.bytes) < need {
		// The chunk holds twice the need, since a writer may reserve far more than it commits.
		c = &chunk{bytes: make([]byte, 0, max(2*need, min(q.len, chunkBytes)))}
	}
	if q.len == 0 {
		q.front = c
	} else {
		q.back.next = c
	}
	q.back = c
}

func (q *OverflowQueue) takeSpare() *chunk {
	c := q.spare
	if c != nil {
		q.spare = c.next
		c.next = nil
		q.spares--
		q.minSpares = min(q.minSpares, q.spares)
	}
	return c
}

// Commit queues the first n bytes of the room.
func (q *OverflowQueue) Commit(kind Kind, n int) {
	b := le.AppendUint32(q.back.bytes, uint32(n)<<8|uint32(kind))
	q.back.bytes = b[:len(b)+n]
	q.len += entryHeaderLen + n
}

// Front lends the oldest frame of a queue that is not empty, until the next Reserve.
func (q *OverflowQueue) Front() (Kind, []byte) {
	b := q.front.bytes[q.head:]
	header := le.Uint32(b)
	return Kind(header), b[entryHeaderLen:][:header>>8]
}

// Pop removes the oldest frame.
func (q *OverflowQueue) Pop() {
	_, frame := q.Front()
	q.head += entryHeaderLen + len(frame)
	q.len -= entryHeaderLen + len(frame)
	for c := q.front; c != nil && q.head == len(c.bytes); c = q.front {
		q.front = c.next
		q.head = 0
		*c = chunk{bytes: c.bytes[:0], next: q.spare}
		q.spare = c
		q.spares++
	}
	if q.front == nil {
		q.back = nil
	}
}

// Trim frees the memory that has not been needed since the last Trim.
// The unused spares are at the bottom of the stack; those on top are needed again at once.
func (q *OverflowQueue) Trim() {
	q.spares -= q.minSpares
	rest := &q.spare
	for range q.spares {
		rest = &(*rest).next
	}
	*rest = nil
	q.minSpares = q.spares
}
