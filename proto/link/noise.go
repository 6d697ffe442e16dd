package link

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/flynn/noise"

	"github.com/xnic-net/xnic/proto/wire"
)

var suite = noise.NewCipherSuite(noise.DH25519, noise.CipherAESGCM, noise.HashSHA256)

// A secret is 32 bytes from which keys are derived, or an ephemeral private key.
type secret = [32]byte

// secrets are what a handshake yields.
type secrets struct{ send, receive secret }

// derive returns a secret that tells nothing of its parent, or of those with other labels.
func derive(parent *secret, label string, context []byte) secret {
	mac := hmac.New(sha256.New, parent[:])
	mac.Write([]byte(label))
	mac.Write(context)
	return secret(mac.Sum(nil))
}

func keyIDOf(key *secret) wire.KeyID {
	id := derive(key, "xnic key id", nil)
	return wire.KeyID(id[:])
}

func (s *Station) newHandshake(initiator bool, hello *wire.Hello, ephemeral *secret) (*noise.HandshakeState, error) {
	return noise.NewHandshakeState(noise.Config{
		CipherSuite: suite, Pattern: noise.HandshakeNN, Initiator: initiator,
		PresharedKey: s.config.Key[:], PresharedKeyPlacement: 0,
		Prologue: hello.AppendHeader(nil), Random: bytes.NewReader(ephemeral[:]),
	})
}

// params returns what this station says of itself for the connection id.
func (s *Station) params(id wire.ConnID) []byte {
	p := wire.Params{
		Conn: id, Incarnation: s.incarnation, Trusted: s.config.Trusted, ResetToken: s.tokens.token(id),
		MaxPayload: uint16(s.config.MaxPayload), Backlog: uint32(s.config.Backlog),
	}
	return p.Append(nil)
}

// writeHello returns a hello, and the state in which to read its welcome. The same
// arguments give the same hello, so each welcome can be tried on a fresh state.
func (s *Station) writeHello(id wire.ConnID, ephemeral *secret) ([]byte, *noise.HandshakeState, error) {
	hello := wire.Hello{Version: wire.Version, Key: s.keyID, Conn: id}
	state, err := s.newHandshake(true, &hello, ephemeral)
	if err != nil {
		return nil, nil, err
	}
	packet, _, _, err := state.WriteMessage(hello.AppendHeader(nil), s.params(id))
	return packet, state, err
}

func (s *Station) readHello(hello *wire.Hello) (state *noise.HandshakeState, peer wire.Params, ok bool) {
	var ephemeral secret
	s.config.Random(ephemeral[:])
	state, err := s.newHandshake(false, hello, &ephemeral)
	if err != nil {
		return nil, peer, false
	}
	params, _, _, err := state.ReadMessage(nil, hello.Noise)
	ok = err == nil && peer.Parse(params)
	return state, peer, ok
}

func (s *Station) writeWelcome(state *noise.HandshakeState, id, peerID wire.ConnID) ([]byte, secrets, bool) {
	message, toUs, fromUs, err := state.WriteMessage(nil, s.params(id))
	if err != nil {
		return nil, secrets{}, false
	}
	welcome := wire.Reply{Kind: wire.KindWelcome, Conn: peerID, Noise: message}
	return welcome.Append(nil), secrets{fromUs.UnsafeKey(), toUs.UnsafeKey()}, true
}

func (s *Station) readWelcome(id wire.ConnID, ephemeral *secret, message []byte) (peer wire.Params, keys secrets, ok bool) {
	_, state, err := s.writeHello(id, ephemeral)
	if err != nil {
		return peer, keys, false
	}
	params, fromUs, toUs, err := state.ReadMessage(nil, message)
	if err != nil || !peer.Parse(params) {
		return peer, keys, false
	}
	return peer, secrets{fromUs.UnsafeKey(), toUs.UnsafeKey()}, true
}

// A tokenMaker derives reset tokens from the key and the station's name, so that a
// station can disown a connection that it had before a restart.
type tokenMaker struct {
	cipher cipher.Block
	block  wire.Token
}

func newTokenMaker(config *Config) (tokenMaker, error) {
	key := derive(&config.Key, "xnic reset", []byte(config.Name))
	// The one place where the host may refuse AES-GCM; later keys differ only in value.
	if _, err := newGCM(&key); err != nil {
		return tokenMaker{}, fmt.Errorf("AES-GCM is not available (unset GODEBUG=fips140=only): %w", err)
	}
	block, err := aes.NewCipher(key[:])
	return tokenMaker{cipher: block}, err
}

func (m *tokenMaker) token(id wire.ConnID) wire.Token {
	m.block = wire.Token{}
	binary.LittleEndian.PutUint32(m.block[:], uint32(id))
	m.cipher.Encrypt(m.block[:], m.block[:])
	return m.block
}
