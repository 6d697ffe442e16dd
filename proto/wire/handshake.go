package wire

import "crypto/sha256"

// A KeyID names a key without revealing it.
type KeyID [8]byte

// A Token is a value that a stranger cannot guess.
type Token [16]byte

const (
	helloHeaderLen = 14
	replyHeaderLen = 5
	paramsLen      = 35
	// noiseLen is an ephemeral key, the parameters and their tag.
	noiseLen = 32 + paramsLen + 16
)

// A Hello asks for a connection. Its header, and the 16 bytes that follow, keep
// their places in every version, so that any version can refuse any other.
type Hello struct {
	Version uint8
	Key     KeyID
	Conn    ConnID // the sender's
	Noise   []byte // the first message of the handshake
}

// AppendHeader appends all but Noise. These bytes are the handshake's prologue.
func (h *Hello) AppendHeader(b []byte) []byte {
	b = append(append(b, byte(KindHello), h.Version), h.Key[:]...)
	return le.AppendUint32(b, uint32(h.Conn))
}

// Parse reads a hello of any version, or as much of one as an ICMP error quotes.
func (h *Hello) Parse(b []byte) bool {
	if KindOf(b) != KindHello || len(b) < helloHeaderLen+len(Token{}) {
		return false
	}
	*h = Hello{Version: b[1], Key: KeyID(b[2:]), Conn: ConnID(le.Uint32(b[10:])), Noise: b[helloHeaderLen:]}
	return true
}

// Whole reports whether Noise has the length that this version gives it.
func (h *Hello) Whole() bool { return len(h.Noise) == noiseLen }

// Echo tells one hello from another. It covers the header too, so that the refusal
// of a hello that was damaged on its way is not taken for the refusal of ours.
func (h *Hello) Echo() Token {
	start := h.AppendHeader(make([]byte, 0, helloHeaderLen+len(Token{})))
	sum := sha256.Sum256(append(start, h.Noise[:len(Token{})]...))
	return Token(sum[:])
}

// A Reply is a welcome, a refusal, a referral or a reset.
type Reply struct {
	Kind Kind
	// Conn is the id from the hello or, in a reset, the id that is unknown.
	Conn   ConnID
	Noise  []byte  // in a welcome: the second message of the handshake
	Token  Token   // in a refusal or referral: the hello's Echo; in a reset: the Params' ResetToken
	Reason Refusal // in a refusal
	Port   uint16  // in a referral
	Shared bool    // in a referral: Port is that of an endpoint on a shared address, and not of a node manager
}

// referralShared ends a referral to an endpoint on a shared address.
const referralShared = 1

// A Refusal says why a hello was turned down.
type Refusal uint8

// The reasons for a refusal.
const (
	RefusedVersion Refusal = iota + 1
	RefusedKey
	RefusedProtection
	RefusedFull
	RefusedClosing
	RefusedSelf
	RefusedStranger
	RefusedManager
)

// Append appends the encoded reply.
func (r *Reply) Append(b []byte) []byte {
	b = le.AppendUint32(append(b, byte(r.Kind)), uint32(r.Conn))
	switch r.Kind {
	case KindWelcome:
		return append(b, r.Noise...)
	case KindRefusal:
		return append(append(b, r.Token[:]...), byte(r.Reason))
	case KindReferral:
		b = le.AppendUint16(append(b, r.Token[:]...), r.Port)
		if r.Shared {
			b = append(b, referralShared)
		}
		return b
	default:
		return append(b, r.Token[:]...)
	}
}

// Parse reads a reply into a zero Reply.
func (r *Reply) Parse(b []byte) bool {
	if len(b) < replyHeaderLen {
		return false
	}
	r.Kind = KindOf(b)
	r.Conn = ConnID(le.Uint32(b[1:]))
	switch body := b[replyHeaderLen:]; {
	case r.Kind == KindWelcome && len(body) == noiseLen:
		r.Noise = body
	case r.Kind == KindRefusal && len(body) == len(r.Token)+1:
		r.Token = Token(body)
		r.Reason = Refusal(body[len(r.Token)])
	case r.Kind == KindReferral && len(body) == len(r.Token)+3 && body[len(body)-1] == referralShared:
		r.Shared = true
		fallthrough
	case r.Kind == KindReferral && len(body) == len(r.Token)+2:
		r.Token = Token(body)
		r.Port = le.Uint16(body[len(r.Token):])
	case r.Kind == KindReset && len(body) == len(r.Token):
		r.Token = Token(body)
	default:
		return false
	}
	return true
}

// MinPayload is the smallest datagram size that a station may name as its largest.
const MinPayload = 548

// The flags among the parameters.
const (
	paramTrusted = 1 << iota
	paramTrunk
)

// Params is what each side says of itself inside the handshake.
type Params struct {
	Conn        ConnID
	Incarnation uint64 // random, for the life of the station
	Trusted     bool
	Trunk       bool   // the connection carries the channels of many endpoints
	MaxPayload  uint16 // the largest datagram that it takes
	Backlog     uint32 // how many packets may be in flight to it
	ResetToken  Token
}

// Append appends the encoded parameters.
func (p *Params) Append(b []byte) []byte {
	b = le.AppendUint64(le.AppendUint32(b, uint32(p.Conn)), p.Incarnation)
	flags := flagIf(p.Trusted, paramTrusted) | flagIf(p.Trunk, paramTrunk)
	b = le.AppendUint32(le.AppendUint16(append(b, flags), p.MaxPayload), p.Backlog)
	return append(b, p.ResetToken[:]...)
}

// Parse reads parameters, and checks that a connection could work with them.
func (p *Params) Parse(b []byte) bool {
	if len(b) != paramsLen || b[12]&^(paramTrusted|paramTrunk) != 0 {
		return false
	}
	*p = Params{
		Conn: ConnID(le.Uint32(b)), Incarnation: le.Uint64(b[4:]),
		Trusted: b[12]&paramTrusted != 0, Trunk: b[12]&paramTrunk != 0,
		MaxPayload: le.Uint16(b[13:]), Backlog: le.Uint32(b[15:]), ResetToken: Token(b[19:]),
	}
	return p.MaxPayload >= MinPayload && p.Backlog > 0
}
