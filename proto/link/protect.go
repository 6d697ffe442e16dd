package link

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"

	"github.com/xnic-net/xnic/internal/crc32c"
	"github.com/xnic-net/xnic/proto/wire"
)

// A packetNumber counts the packets of one lane in one direction. It is the nonce,
// so it never repeats.
type packetNumber = uint64

const (
	// Numbers start just short of 2^32, so that every connection meets
	// the wrap of their low bits and a change of key in its first moments.
	firstNumber packetNumber = 1<<32 - 16

	// A key seals 2^epochBits packets, well within what AES-GCM allows (RFC 9001,
	// appendix B). The next bit of the number thus marks a change of key.
	epochBits = 24
	// maxLeap bounds how far a number may be from the largest received, which keeps
	// the keys that are needed at any one time to two.
	maxLeap = 1 << (epochBits - 1)

	sealLen = 16
	crcLen  = 4
)

// A session is the outcome of a handshake.
type session struct {
	peer           wire.Params
	sealer, opener protector
}

// A protector seals, or opens, the packets of one direction.
type protector struct {
	secret  secret
	trusted bool
	keys    [wire.Lanes][2]packetKey // by the parity of the epoch, derived when first needed
	nonce   [12]byte
}

type packetKey struct {
	epoch uint64 // never zero once derived
	aead  cipher.AEAD
	seed  uint32 // starts the CRC, so that packets of another connection fail it
}

func newGCM(key *secret) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func (p *protector) trailerLen() int {
	if p.trusted {
		return crcLen
	}
	return sealLen
}

func (p *protector) keyFor(lane wire.Lane, number packetNumber) *packetKey {
	epoch := number >> epochBits
	key := &p.keys[lane&1][epoch&1]
	if key.epoch != epoch {
		*key = p.deriveKey(lane, epoch)
	}
	return key
}

func (p *protector) deriveKey(lane wire.Lane, epoch uint64) packetKey {
	key := derive(&p.secret, "xnic packet", binary.LittleEndian.AppendUint64([]byte{byte(lane)}, epoch))
	if p.trusted {
		return packetKey{epoch: epoch, seed: binary.LittleEndian.Uint32(key[:])}
	}
	aead, err := newGCM(&key)
	if err != nil {
		panic("xnic: AES-GCM worked in NewStation and now fails: " + err.Error())
	}
	return packetKey{epoch: epoch, aead: aead}
}

// nonceFor puts the number and the first byte in the nonce. The key stands for the
// connection's id, so only what a bulk header adds is left as associated data.
func (p *protector) nonceFor(packet []byte, number packetNumber) []byte {
	binary.LittleEndian.PutUint64(p.nonce[:], number)
	binary.LittleEndian.PutUint32(p.nonce[8:], uint32(packet[0]))
	return p.nonce[:]
}

// forget frees a lane's keys, which are derived again when they are needed.
func (p *protector) forget(lane wire.Lane) { clear(p.keys[lane][:]) }

// A cipherJob is one packet to seal or open.
type cipherJob struct {
	packet []byte // its header, body and trailer
	plain  []byte // the plaintext of the body, which lies either exactly there or outside the packet
	number packetNumber
}

// seal fills in the bodies and trailers of a lane's packets, whose headers are in place.
func (p *protector) seal(lane wire.Lane, batch []cipherJob) {
	start := lane.HeaderLen()
	for i := range batch {
		job := &batch[i]
		key := p.keyFor(lane, job.number)
		header, body := job.packet[:start], job.packet[start:]
		if p.trusted {
			crc := crc32c.Copy(crc32c.Update(key.seed, header), body, job.plain)
			binary.LittleEndian.PutUint32(body[len(job.plain):], crc)
		} else {
			key.aead.Seal(body[:0], p.nonceFor(header, job.number), job.plain, header[wire.OrderedHeaderLen:])
		}
	}
}

// open checks a lane's packets and fills in their plaintext. It stops at the first that is not
// authentic, whose plain it may have overwritten, and returns how many came before that.
func (p *protector) open(lane wire.Lane, batch []cipherJob) int {
	start := lane.HeaderLen()
	for i := range batch {
		job := &batch[i]
		key := p.keyFor(lane, job.number)
		header, body := job.packet[:start], job.packet[start:]
		var authentic bool
		if p.trusted {
			crc := crc32c.Copy(crc32c.Update(key.seed, header), job.plain, body[:len(job.plain)])
			authentic = crc == binary.LittleEndian.Uint32(body[len(job.plain):])
		} else {
			_, err := key.aead.Open(job.plain[:0], p.nonceFor(header, job.number), body, header[wire.OrderedHeaderLen:])
			authentic = err == nil
		}
		if !authentic {
			return i
		}
	}
	return len(batch)
}

// bodyOf returns what lies between a packet's header and trailer, or nil if it is too short for them.
func (p *protector) bodyOf(lane wire.Lane, packet []byte) []byte {
	end := len(packet) - p.trailerLen()
	if end < lane.HeaderLen() {
		return nil
	}
	return packet[lane.HeaderLen():end]
}
