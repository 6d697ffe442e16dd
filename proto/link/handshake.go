package link

import (
	"crypto/ecdh"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"io"

	"github.com/flynn/noise"

	"github.com/xnic-net/xnic/proto/wire"
)

// An ephemeral is one side's X25519 key for one handshake, and a noise.DHFunc that
// knows only that key. The library's own would derive the public key at every use,
// which more than doubles the cost of a connection.
type ephemeral struct{ key *ecdh.PrivateKey }

func (e ephemeral) GenerateKeypair(io.Reader) (noise.DHKey, error) {
	return noise.DHKey{Private: e.key.Bytes(), Public: e.key.PublicKey().Bytes()}, nil
}

func (e ephemeral) DH(_, public []byte) ([]byte, error) {
	peer, err := ecdh.X25519().NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	return e.key.ECDH(peer)
}

func (ephemeral) DHLen() int     { return noise.DH25519.DHLen() }
func (ephemeral) DHName() string { return noise.DH25519.DHName() }

// A secret is 32 bytes from which keys are derived.
type secret = [32]byte

// derive returns a secret that tells nothing of its parent, or of those with other labels.
func derive(parent *secret, label string, context []byte) secret {
	mac := hmac.New(sha256.New, parent[:])
	mac.Write([]byte(label))
	mac.Write(context)
	return secret(mac.Sum(nil))
}

func sameToken(a, b wire.Token) bool { return subtle.ConstantTimeCompare(a[:], b[:]) == 1 }

// A handshaker writes and reads a station's Noise messages. It keeps nothing about any one handshake.
type handshaker struct {
	config      *Config
	incarnation uint64
}

func (h *handshaker) newEphemeral() (noise.DHFunc, error) {
	var private secret
	h.config.Random(private[:])
	if h.config.FakeKeyExchange != nil {
		return h.config.FakeKeyExchange(private), nil
	}
	key, err := ecdh.X25519().NewPrivateKey(private[:])
	return ephemeral{key: key}, err
}

func (h *handshaker) newState(key *stationKey, initiator bool, hello *wire.Hello, e noise.DHFunc) (*noise.HandshakeState, error) {
	return noise.NewHandshakeState(noise.Config{
		CipherSuite: noise.NewCipherSuite(e, noise.CipherAESGCM, noise.HashSHA256),
		Pattern:     noise.HandshakeNN, Initiator: initiator,
		PresharedKey: key.secret[:], PresharedKeyPlacement: 0,
		Prologue: hello.AppendHeader(nil),
	})
}

// params returns what this station says of itself for the connection id.
func (h *handshaker) params(key *stationKey, id wire.ConnID, trunk bool) []byte {
	p := wire.Params{
		Conn: id, Incarnation: h.incarnation, Trusted: h.config.Trusted, Trunk: trunk, ResetToken: key.resetToken(id),
		MaxPayload: uint16(h.config.MaxPayload), Backlog: uint32(h.config.Backlog),
	}
	return p.Append(nil)
}

// writeHello returns a hello, and the state in which to read its welcome. The same
// arguments give the same hello, so each welcome can be tried on a fresh state.
func (h *handshaker) writeHello(key *stationKey, id wire.ConnID, trunk bool, e noise.DHFunc) ([]byte, *noise.HandshakeState, error) {
	hello := wire.Hello{Version: wire.Version, Key: key.id, Conn: id}
	state, err := h.newState(key, true, &hello, e)
	if err != nil {
		return nil, nil, err
	}
	packet, _, _, err := state.WriteMessage(hello.AppendHeader(nil), h.params(key, id, trunk))
	return packet, state, err
}

// readHello fills in peer and returns the state in which to write the welcome, or nil for a forgery.
func (h *handshaker) readHello(key *stationKey, hello *wire.Hello, peer *wire.Params) *noise.HandshakeState {
	e, err := h.newEphemeral()
	if err != nil {
		return nil
	}
	state, err := h.newState(key, false, hello, e)
	if err != nil {
		return nil
	}
	params, _, _, err := state.ReadMessage(nil, hello.Noise)
	ok := err == nil && peer.Parse(params)
	if !ok {
		return nil
	}
	return state
}

// writeWelcome returns nils if the peer's ephemeral key is not valid.
func (h *handshaker) writeWelcome(key *stationKey, state *noise.HandshakeState, id wire.ConnID, peer *wire.Params) ([]byte, *session) {
	message, receive, send, err := state.WriteMessage(nil, h.params(key, id, peer.Trunk))
	if err != nil {
		return nil, nil
	}
	welcome := wire.Reply{Kind: wire.KindWelcome, Conn: peer.Conn, Noise: message}
	return welcome.Append(nil), h.newSession(*peer, send, receive)
}

// readWelcome takes the arguments of writeHello and the answer to it. It returns nil for a forgery.
func (h *handshaker) readWelcome(key *stationKey, id wire.ConnID, trunk bool, e noise.DHFunc, message []byte) *session {
	_, state, err := h.writeHello(key, id, trunk, e)
	if err != nil {
		return nil
	}
	var peer wire.Params
	params, send, receive, err := state.ReadMessage(nil, message)
	ok := err == nil && peer.Parse(params)
	if !ok {
		return nil
	}
	return h.newSession(peer, send, receive)
}

func (h *handshaker) newSession(peer wire.Params, send, receive *noise.CipherState) *session {
	return &session{
		peer:   peer,
		sealer: protector{secret: send.UnsafeKey(), trusted: h.config.Trusted},
		opener: protector{secret: receive.UnsafeKey(), trusted: h.config.Trusted},
	}
}
