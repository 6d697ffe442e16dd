package link

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/proto/wire"
)

// A vector is the named values in the last section of docs/wire.md.
type vector map[string][]byte

func readVector(t *testing.T) vector {
	text := must(os.ReadFile("../../docs/wire.md"))
	_, section, _ := strings.Cut(string(text), "\n## Test vector\n")
	v, name := vector{}, ""
	for line := range strings.Lines(strings.Split(section, "```")[1]) {
		if label, value, found := strings.Cut(line, "="); found {
			name = strings.TrimSpace(label)
			line = value
		}
		value, err := hex.DecodeString(strings.Join(strings.Fields(line), ""))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		v[name] = append(v[name], value...)
	}
	return v
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (v vector) check(t *testing.T, name string, got []byte) {
	t.Helper()
	if !bytes.Equal(got, v[name]) {
		t.Errorf("docs/wire.md should say\n%s = %x", name, got)
	}
}

// station feeds a station the random values of its role, in the order of their use.
func (v vector) station(role string) option {
	return func(c *Config) {
		random := slices.Concat(v[role+" incarnation"], v[role+" ephemeral"], v[role+" id"], make([]byte, 4))
		c.Key = secret(v["key"])
		c.Name = role
		c.MaxPayload = 1472
		c.Backlog = 4096
		c.Random = func(b []byte) { random = random[copy(b, random):] }
	}
}

func TestStationsSendTheVector(t *testing.T) {
	v, w := readVector(t), newNetwork(t)
	a, b := w.start(address(1), v.station("initiator")), w.start(address(2), v.station("responder"))
	a.dial(b.addr)
	for i, name := range []string{"hello", "welcome", "ping", "ack"} {
		p := w.nodes[i%2].sendsOne("it is its turn", name)
		v.check(t, name, p.data)
		w.deliver(p)
	}
	a.peer().StartTransfer(7, []byte("xnic"))
	v.check(t, "bulk", a.sendsOne("it has a transfer", "bulk").data)
	a.peer().session.sealer = protector{secret: a.peer().session.sealer.secret, trusted: true}
	a.peer().recovery.lanes[wire.Ordered].next = firstNumber
	v.check(t, "ping with a CRC", a.peer().craft(wire.Header{AckNow: true}, pingFrame).data)
}

// The rest follows docs/wire.md with the standard library alone, as a second
// implementation would.

func mac(key []byte, parts ...[]byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(slices.Concat(parts...))
	return h.Sum(nil)
}

func gcm(key []byte) cipher.AEAD { return must(cipher.NewGCM(must(aes.NewCipher(key)))) }

// symmetric is the SymmetricState of the Noise specification, section 5.2.
type symmetric struct{ chain, hash, key []byte }

func (s *symmetric) mixHash(data []byte) {
	sum := sha256.Sum256(slices.Concat(s.hash, data))
	s.hash = sum[:]
}

func (s *symmetric) expand(input []byte) (first, second, third []byte) {
	out := must(hkdf.Key(sha256.New, input, s.chain, "", 96))
	return out[:32], out[32:64], out[64:]
}

func (s *symmetric) mixKey(input []byte) { s.chain, s.key, _ = s.expand(input) }

// message returns a handshake message: an ephemeral key, and then sealed parameters.
func (s *symmetric) message(public, shared, params []byte) []byte {
	s.mixHash(public)
	s.mixKey(public)
	if shared != nil {
		s.mixKey(shared)
	}
	sealed := gcm(s.key).Seal(nil, make([]byte, 12), params, s.hash)
	s.mixHash(sealed)
	return slices.Concat(public, sealed)
}

func (v vector) params(role string) []byte {
	token := slices.Concat(v[role+" id"], make([]byte, 12))
	must(aes.NewCipher(mac(v["key"], []byte("xnic reset"+role)))).Encrypt(token, token)
	return slices.Concat(v[role+" id"], v[role+" incarnation"], []byte{0, 0xc0, 0x05, 0, 0x10, 0, 0}, token)
}

func (v vector) checkHandshake(t *testing.T) (fromInitiator, fromResponder []byte) {
	initiator := must(ecdh.X25519().NewPrivateKey(v["initiator ephemeral"]))
	responder := must(ecdh.X25519().NewPrivateKey(v["responder ephemeral"]))
	prologue := slices.Concat([]byte{3, 2}, mac(v["key"], []byte("xnic key id"))[:8], v["initiator id"])
	name := []byte("Noise_NNpsk0_25519_AESGCM_SHA256") // 32 bytes, so it is not hashed
	s := symmetric{chain: name, hash: name}
	s.mixHash(prologue)
	var mixed []byte
	s.chain, mixed, s.key = s.expand(v["key"])
	s.mixHash(mixed)
	v.check(t, "hello", slices.Concat(prologue, s.message(initiator.PublicKey().Bytes(), nil, v.params("initiator"))))
	second := s.message(responder.PublicKey().Bytes(), must(responder.ECDH(initiator.PublicKey())), v.params("responder"))
	v.check(t, "welcome", slices.Concat([]byte{4}, v["initiator id"], second))
	fromInitiator, fromResponder, _ = s.expand(nil)
	return fromInitiator, fromResponder
}

func TestTheSpecificationGivesTheVector(t *testing.T) {
	v := readVector(t)
	fromInitiator, fromResponder := v.checkHandshake(t)
	v.check(t, "initiator secret", fromInitiator)
	v.check(t, "responder secret", fromResponder)

	number, le := []byte{0xf0, 0xff, 0xff, 0xff}, binary.LittleEndian
	keyOf := func(secret []byte, lane byte) []byte {
		return mac(secret, []byte("xnic packet"), le.AppendUint64([]byte{lane}, 0xff))
	}
	seal := func(key, header, payload []byte) []byte {
		return gcm(key).Seal(slices.Clone(header), slices.Concat(number, make([]byte, 4), header[:1], make([]byte, 3)), payload, header[9:])
	}
	key, header := keyOf(fromInitiator, 0), slices.Concat([]byte{0x11}, v["responder id"], number)
	v.check(t, "key of ping", key)
	v.check(t, "ping", seal(key, header, []byte{1}))
	plain := slices.Concat(header, []byte{1})
	v.check(t, "ping with a CRC", le.AppendUint32(plain, crc32.Update(le.Uint32(key), crc32.MakeTable(crc32.Castagnoli), plain)))
	header = slices.Concat([]byte{0x01}, v["initiator id"], number)
	feedback := []byte{0x09, 7, 1, 0, 0, 0, 0, 0, 0, 0, 0x00, 0x10, 0x00, 0x10}
	v.check(t, "ack", seal(keyOf(fromResponder, 0), header, slices.Concat([]byte{0x80}, number, []byte{0, 1, 0}, feedback)))
	header = slices.Concat([]byte{0x02}, v["responder id"], number, le.AppendUint64(nil, 7), make([]byte, 8))
	v.check(t, "bulk", seal(keyOf(fromInitiator, 1), header, []byte("xnic")))
}
