package link

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"

	"github.com/xnic-net/xnic/internal/aesgcm"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Key is a secret that stations share, and the pre-shared key of their handshakes.
type Key = [32]byte

// KeyIDOf returns the name under which a key appears in hellos.
func KeyIDOf(key Key) wire.KeyID {
	id := derive(&key, "xnic key id", nil)
	return wire.KeyID(id[:])
}

// A stationKey is one of a station's keys, with what is derived from it.
type stationKey struct {
	secret Key
	id     wire.KeyID
	// tokens is keyed by the key and the station's name, so that a station can reset a
	// connection that it had before a restart (RFC 9000, section 10.3.2).
	tokens cipher.Block
	token  wire.Token // resetToken works here, since a local variable would escape to the heap
}

func newStationKey(key Key, name string) (*stationKey, error) {
	tokenKey := derive(&key, "xnic reset", []byte(name))
	// This is the one place where the host may refuse AES-GCM, since later keys differ only in value.
	if _, err := aesgcm.New(&tokenKey); err != nil {
		return nil, fmt.Errorf("AES-GCM is not available (unset GODEBUG=fips140=only): %w", err)
	}
	tokens, err := aes.NewCipher(tokenKey[:])
	return &stationKey{secret: key, id: KeyIDOf(key), tokens: tokens}, err
}

func (k *stationKey) resetToken(id wire.ConnID) wire.Token {
	k.token = wire.Token{}
	binary.LittleEndian.PutUint32(k.token[:], uint32(id))
	k.tokens.Encrypt(k.token[:], k.token[:])
	return k.token
}

// A keyRing holds the keys that a station accepts. It dials with the first.
type keyRing []*stationKey

// find returns the key with an id, or nil.
func (r keyRing) find(id wire.KeyID) *stationKey {
	for _, key := range r {
		if key.id == id {
			return key
		}
	}
	return nil
}

// forReset returns the key for the reset that answers a packet. The packet does not name its connection's
// key, so successive packets get the keys in turn, and one of the sender's retransmissions gets the right one.
func (r keyRing) forReset(number uint32) *stationKey { return r[number%uint32(len(r))] }

// SetKeys replaces the station's keys, of which there must be at least one. It dials with the first, and accepts
// all. It drops the half-open connections whose key is gone. The owner closes the others, so that it can say why.
func (s *Station) SetKeys(keys []Key) error {
	ring := make(keyRing, len(keys))
	for i, key := range keys {
		var err error
		ring[i], err = newStationKey(key, s.config.Name)
		if err != nil {
			return err
		}
	}
	s.keys = ring
	for h := range s.listener.halfOpen.byAge.All() {
		if !s.HasKey(h.key.id) {
			s.listener.halfOpen.remove(h)
		}
	}
	return nil
}

// HasKey reports whether the station accepts a key.
func (s *Station) HasKey(id wire.KeyID) bool { return s.keys.find(id) != nil }

// DialKey returns the id of the key that new dials use.
func (s *Station) DialKey() wire.KeyID { return s.keys[0].id }

// Key returns the id of the connection's key, which never changes.
func (c *Conn) Key() wire.KeyID { return c.key.id }
