package wire

import "github.com/xnic-net/xnic/internal/linecopy"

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
	RecordInvite   // send the payload behind each announcement, with no grant
	RecordEarly    // the announcement or put that follows has its payload behind it
	RecordDecline  // no receive was posted for such a payload

	RecordKnock   // may sockets be opened?
	RecordBacklog // how many may
	RecordConnect // a new socket
	RecordData    // its next bytes
	RecordChunk   // the same, as an attachment
	RecordWindow  // room for more of them
	RecordBlocked // that room is used up
	RecordShut    // the end of one direction, or of both

	RecordRequest // a call
	RecordReply   // its answer
	RecordPart    // the next bytes of either
	RecordCancel  // the caller no longer waits

	RecordSupersede // new work is to go to another connection
	RecordOffer     // an announcement whose payload the receiver may fetch before it has a receive
	RecordAtomic    // apply an operation to an array in registered memory
	recordKinds
)

// A Service is a protocol beside messages, with kinds of record of its own.
type Service uint8

// The services.
const (
	Sockets Service = iota
	Calls
	Services = 2
)

// Service returns the service that a kind belongs to, if any.
func (k RecordKind) Service() (Service, bool) {
	if k >= RecordRequest {
		return Calls, k <= RecordCancel
	}
	return Sockets, k >= RecordKnock
}

// MayHaveAttachment reports whether the kind's first two words are a send id, or zero, and a size.
func (k RecordKind) MayHaveAttachment() bool {
	return k == RecordChunk || k == RecordRequest || k == RecordReply
}

// Announces reports whether the kind is that of a message without its payload.
func (k RecordKind) Announces() bool { return k == RecordAnnounce || k == RecordOffer }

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
	RecordShort:    {words: 1, payload: true}, // tag
	RecordEager:    {words: 2, payload: true}, // tag, size
	RecordMore:     {words: 0, payload: true},
	RecordAnnounce: {words: 3},                // tag, size, send id
	RecordGrant:    {words: 3},                // send id, transfer, length
	RecordPayload:  {words: 1, payload: true}, // send id
	RecordPush:     {words: 1, payload: true}, // send id
	RecordDone:     {words: 1},                // send id
	RecordAbort:    {words: 2},                // send id, reason
	RecordWithdraw: {words: 2},                // send id, reason
	RecordOpen:     {words: 2},                // largest message, credit
	RecordCredit:   {words: 3},                // amount, occasion, envelopes
	RecordWant:     {words: 1},                // the charge that could not be paid
	RecordRecall:   {words: 0},
	RecordReturn:   {words: 1},                // amount
	RecordFlush:    {words: 1},                // id
	RecordFlushed:  {words: 2},                // id, progress
	RecordBye:      {words: 3},                // messages received, reason, requests taken
	RecordPut:      {words: 5, payload: true}, // id, region, secret, offset, length
	RecordGet:      {words: 5},                // id, region, secret, offset, length
	RecordFetchAdd: {words: 5},                // id, region, secret, offset, delta
	RecordSwap:     {words: 6},                // id, region, secret, offset, old, new
	RecordResult:   {words: 2, payload: true}, // id, value
	RecordRetire:   {words: 0},
	RecordUnpaid:   {words: 1}, // send id
	RecordLeave:    {words: 1}, // charge
	RecordInvite:   {words: 0},
	RecordEarly:    {words: 0},
	RecordDecline:  {words: 1}, // send id

	RecordKnock:   {words: 0},
	RecordBacklog: {words: 1},                // limit
	RecordConnect: {words: 1},                // socket
	RecordData:    {words: 1, payload: true}, // socket
	RecordChunk:   {words: 3},                // send id, size, socket
	RecordWindow:  {words: 2},                // socket, limit
	RecordBlocked: {words: 1},                // socket
	RecordShut:    {words: 2},                // socket, how

	RecordRequest: {words: 4, payload: true}, // send id, size, call, time-out and the name's length
	RecordReply:   {words: 4, payload: true}, // send id, size, call, outcome
	RecordPart:    {words: 0, payload: true},
	RecordCancel:  {words: 1}, // call

	RecordSupersede: {words: 0},
	RecordOffer:     {words: 3},                // tag, size, send id
	RecordAtomic:    {words: 5, payload: true}, // id, region, secret, offset, operation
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
	ReasonKeyRemoved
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
	n := putStart(b, r.Kind, r.Space, r.Data)
	for _, word := range r.Words[:layouts[r.Kind].words] {
		le.PutUint64(b[n:], word)
		n += 8
	}
	n += linecopy.Copy(b[n:], r.Payload)
	SetRecordLen(b, n)
	return n
}

// SetRecordLen sets the size of the record at the start of b, whose payload has been extended in place.
func SetRecordLen(b []byte, size int) { le.PutUint16(b[1:], uint16(size-RecordHeaderLen)) }

// putStart writes a record's kind and any context, and returns where its words begin.
func putStart(b []byte, kind RecordKind, space uint32, data uint64) int {
	if space == 0 && data == 0 {
		b[0] = byte(kind)
		return RecordHeaderLen
	}
	b[0] = byte(kind) | flagContext
	le.PutUint32(b[RecordHeaderLen:], space)
	le.PutUint64(b[RecordHeaderLen+4:], data)
	return RecordHeaderLen + contextLen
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
	n := putStart(b, RecordShort, space, data)
	le.PutUint64(b[n:], tag)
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
	first := b[0]
	body := b[RecordHeaderLen:size]
	r.Kind = RecordKind(first & recordKindMask)
	r.Space = 0
	r.Data = 0
	if first == byte(RecordShort) && len(body) >= 8 { // the commonest record
		r.Words[0] = le.Uint64(body)
		r.Payload = body[8:]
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
		r.Space = le.Uint32(body)
		r.Data = le.Uint64(body[4:])
		body = body[contextLen:]
	}
	for i := range shape.words {
		r.Words[i] = le.Uint64(body)
		body = body[8:]
	}
	r.Payload = body
	return size, true
}
