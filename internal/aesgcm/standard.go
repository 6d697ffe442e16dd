package aesgcm

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"

	"github.com/xnic-net/xnic/proto/wire"
)

// A standardKey runs crypto/cipher.
type standardKey struct {
	aead  cipher.AEAD
	nonce [12]byte // nonceOf works here, since a local variable would escape to the heap
}

func newStandardKey(key *[KeyLen]byte) (*standardKey, error) {
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &standardKey{aead: aead}, err
}

func (k *standardKey) nonceOf(p *Packet) []byte {
	binary.LittleEndian.PutUint64(k.nonce[:], p.Number)
	binary.LittleEndian.PutUint32(k.nonce[8:], uint32(p.Frame[0]))
	return k.nonce[:]
}

func (k *standardKey) seal(lane wire.Lane, batch []Packet) {
	start := lane.HeaderLen()
	for i := range batch {
		p := &batch[i]
		k.aead.Seal(p.Frame[start:start], k.nonceOf(p), p.Plain, p.Frame[wire.OrderedHeaderLen:start])
	}
}

func (k *standardKey) open(lane wire.Lane, batch []Packet) int {
	start := lane.HeaderLen()
	for i := range batch {
		p := &batch[i]
		_, err := k.aead.Open(p.Plain[:0], k.nonceOf(p), p.Frame[start:], p.Frame[wire.OrderedHeaderLen:start])
		if err != nil {
			return i
		}
	}
	return len(batch)
}
