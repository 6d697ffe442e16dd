package link

import (
	"encoding/binary"

	"github.com/xnic-net/xnic/internal/aesgcm"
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

	sealLen = aesgcm.TagLen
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
}

type packetKey struct {
	epoch uint64 // never zero once derived
	aead  aesgcm.Key
	seed  uint32 // starts the CRC, so that packets of another connection fail it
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
	aead, err := aesgcm.New(&key)
	if err != nil {
		panic("xnic: AES-GCM worked in NewStation and now fails: " + err.Error())
	}
	return packetKey{epoch: epoch, aead: aead}
}

// forget frees a lane's keys, which are derived again when they are needed.
func (p *protector) forget(lane wire.Lane) { clear(p.keys[lane][:]) }

// A cipherJob is one packet to seal or open. Its number and first byte are the nonce. The key stands
// for the connection's id, so only what a bulk header adds is left as associated data.
type cipherJob = aesgcm.Packet

// firstRun returns the packets at the start of a batch that share a key, and that key.
func (p *protector) firstRun(lane wire.Lane, batch []cipherJob) ([]cipherJob, *packetKey) {
	key := p.keyFor(lane, batch[0].Number)
	n := 1
	for n < len(batch) && batch[n].Number>>epochBits == key.epoch {
		n++
	}
	return batch[:n], key
}

// seal fills in the bodies and trailers of a lane's packets, whose headers are in place.
func (p *protector) seal(lane wire.Lane, batch []cipherJob) {
	for len(batch) > 0 {
		run, key := p.firstRun(lane, batch)
		if p.trusted {
			key.addCRCs(lane, run)
		} else {
			key.aead.Seal(lane, run)
		}
		batch = batch[len(run):]
	}
}

// open checks a lane's packets and fills in their plaintext. It stops at the first that is not
// authentic, whose Plain it may have overwritten, and returns how many came before that.
func (p *protector) open(lane wire.Lane, batch []cipherJob) int {
	opened := 0
	for opened < len(batch) {
		run, key := p.firstRun(lane, batch[opened:])
		var n int
		if p.trusted {
			n = key.checkCRCs(lane, run)
		} else {
			n = key.aead.Open(lane, run)
		}
		opened += n
		if n < len(run) {
			break
		}
	}
	return opened
}

// addCRCs is seal for trusted packets.
func (k *packetKey) addCRCs(lane wire.Lane, batch []cipherJob) {
	start := lane.HeaderLen()
	for i := range batch {
		job := &batch[i]
		header, body := job.Frame[:start], job.Frame[start:]
		crc := crc32c.Copy(crc32c.Update(k.seed, header), body, job.Plain)
		binary.LittleEndian.PutUint32(body[len(job.Plain):], crc)
	}
}

// checkCRCs is open for trusted packets.
func (k *packetKey) checkCRCs(lane wire.Lane, batch []cipherJob) int {
	start := lane.HeaderLen()
	for i := range batch {
		job := &batch[i]
		header, body := job.Frame[:start], job.Frame[start:]
		crc := crc32c.Copy(crc32c.Update(k.seed, header), job.Plain, body[:len(job.Plain)])
		if crc != binary.LittleEndian.Uint32(body[len(job.Plain):]) {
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
