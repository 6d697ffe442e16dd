package wire

// A RecordKind says what a record means. docs/wire.md gives each kind's fields.
type RecordKind uint8

// The kinds of record.
const (
	RecordShort RecordKind = iota + 1 // a whole message
	RecordEager                       // the start of a message that More records finish
	RecordMore
	RecordAnnounce // a message without its payload
	RecordGrant    // the receive is posted: send the payload
	RecordPayload  // a short announced message's payload, as granted
	RecordPush     // the same, unasked and against credit
	RecordDone     // the announced message has arrived
	RecordAbort    // it will not, by the receiver's doing
	RecordWithdraw // it will not, by the sender's
	RecordOpen     // the first record of a channel
	RecordCredit   // room for unexpected messages
	RecordWant     // credit has run out
	RecordRecall   // give unused credit back
	RecordReturn   // the answer to a recall
	RecordFlush    // answer once all before this has arrived
	RecordFlushed  // the answer to a flush
	RecordBye      // the last record of a channel
	RecordPut      // write registered memory
	RecordGet      // read it
	RecordFetchAdd // add to a word of it
	RecordSwap     // compare a word of it, and swap
	RecordResult   // the answer to an atomic, or to a short get
	RecordRetire   // no more messages will be sent or received, outside ClosingSpace
	RecordUnpaid   // the short record that follows is sent without credit
	RecordLeave    // a closing sender asks for room for its last messages
	recordKinds
)

// ClosingSpace is the matching space of the barrier with which a job ends.
const ClosingSpace = 1<<32 - 1

// The first byte of a record holds its kind and a flag.
const (
	recordKindMask = 0xbf
	// flagContext adds Space and Data, which are otherwise zero.
	flagContext = 0x40
)

// RecordHeaderLen is the kind and the length of what follows.
const RecordHeaderLen = 3

// MaxWords is the most 64-bit fields that a record has.
const MaxWords = 6

// ShortOverhead is the most that a record adds to a short message's payload.
const ShortOverhead = RecordHeaderLen + contextLen + 8

// contextLen is the size of Space and Data.
const contextLen = 4 + 8

// A layout says how many 64-bit fields a kind has, and whether bytes may follow them.
type layout struct {
	words   uint8
	payload bool
}

var layouts = [recordKinds]layout{
	RecordShort:    {1, true}, // tag
	RecordEager:    {2, true}, // tag, size
	RecordMore:     {0, true},
	RecordAnnounce: {3, false}, // tag, size, send id
	RecordGrant:    {3, false}, // send id, transfer, length
	RecordPayload:  {1, true},  // send id
	RecordPush:     {1, true},  // send id
	RecordDone:     {1, false}, // send id
	RecordAbort:    {2, false}, // send id, reason
	RecordWithdraw: {2, false}, // send id, reason
	RecordOpen:     {2, false}, // largest message, credit
	RecordCredit:   {3, false}, // amount, occasion, envelopes
	RecordWant:     {1, false}, // the charge that could not be paid
	RecordRecall:   {0, false},
	RecordReturn:   {1, false}, // amount
	RecordFlush:    {1, false}, // id
	RecordFlushed:  {2, false}, // id, progress
	RecordBye:      {2, false}, // messages received, reason
	RecordPut:      {5, true},  // id, region, secret, offset, length
	RecordGet:      {5, false}, // id, region, secret, offset, length
	RecordFetchAdd: {5, false}, // id, region, secret, offset, delta
	RecordSwap:     {6, false}, // id, region, secret, offset, old, new
	RecordResult:   {2, true},  // id, value
	RecordRetire:   {0, false},
	RecordUnpaid:   {1, false}, // send id
	RecordLeave:    {1, false}, // charge
}

// The occasions of a credit record.
const (
	CreditUnasked = iota
	CreditDry     // the answer to a want that cannot be met
	CreditAnswer  // the answer to one that can
)

// Reasons in abort, withdraw and bye records.
const (
	ReasonCanceled = iota + 1
	ReasonLimit
	ReasonClosed
	ReasonEvicted
	ReasonViolation
	ReasonNoRegion
	ReasonNoRight
	ReasonBounds
	ReasonMisaligned
	ReasonRevoked
)

// A Record is the unit of a connection's ordered stream.
type Record struct {
	Kind RecordKind
	// Space and Data complete a message's envelope.
	Space   uint32
	Data    uint64
	Words   [MaxWords]uint64
	Payload []byte
}

// HeadLen returns the size of the record without its payload.
func (r *Record) HeadLen() int {
	n := RecordHeaderLen + 8*int(layouts[r.Kind].words)
	if r.Space != 0 || r.Data != 0 {
		n += contextLen
	}
	return n
}

// Put writes the record at the start of b, and returns its size.
func (r *Record) Put(b []byte) int {
	first, n := byte(r.Kind), RecordHeaderLen
	if r.Space != 0 || r.Data != 0 {
		first, n = first|flagContext, n+putContext(b[n:], r.Space, r.Data)
	}
	for _, word := range r.Words[:layouts[r.Kind].words] {
		le.PutUint64(b[n:], word)
		n += 8
	}
	n += copy(b[n:], r.Payload)
	b[0] = first
	le.PutUint16(b[1:], uint16(n-RecordHeaderLen))
	return n
}

func putContext(b []byte, space uint32, data uint64) int {
	le.PutUint32(b, space)
	le.PutUint64(b[4:], data)
	return contextLen
}

// ShortLen returns the size of a short record with size bytes of payload.
func ShortLen(space uint32, data uint64, size int) int {
	if space == 0 && data == 0 {
		return RecordHeaderLen + 8 + size
	}
	return ShortOverhead + size
}

// PutShortHead writes what Put would before the size bytes of a short record's
// payload, and returns how much that is. Most records are short ones.
func PutShortHead(b []byte, tag uint64, space uint32, data uint64, size int) int {
	first, n := byte(RecordShort), RecordHeaderLen
	if space != 0 || data != 0 {
		first, n = first|flagContext, n+putContext(b[n:], space, data)
	}
	le.PutUint64(b[n:], tag)
	b[0] = first
	le.PutUint16(b[1:], uint16(n+8+size-RecordHeaderLen))
	return n + 8
}

// Parse reads the record at the start of b and returns its size, which is zero if
// b ends before the record does. Words that the kind lacks are left as they were.
func (r *Record) Parse(b []byte) (size int, ok bool) {
	if len(b) < RecordHeaderLen {
		return 0, true
	}
	size = RecordHeaderLen + int(le.Uint16(b[1:]))
	if len(b) < size {
		return 0, true
	}
	first, body := b[0], b[RecordHeaderLen:size]
	r.Kind = RecordKind(first & recordKindMask)
	r.Space, r.Data = 0, 0
	if first == byte(RecordShort) && len(body) >= 8 { // most records are
		r.Words[0], r.Payload = le.Uint64(body), body[8:]
		return size, true
	}
	if r.Kind == 0 || r.Kind >= recordKinds {
		return 0, false
	}
	shape := layouts[r.Kind]
	head := 8*int(shape.words) + contextLen*int(first>>6&1)
	if len(body) < head || len(body) > head && !shape.payload {
		return 0, false
	}
	if first&flagContext != 0 {
		r.Space, r.Data, body = le.Uint32(body), le.Uint64(body[4:]), body[contextLen:]
	}
	for i := range shape.words {
		r.Words[i], body = le.Uint64(body), body[8:]
	}
	r.Payload = body
	return size, true
}
