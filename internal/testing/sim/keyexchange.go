package sim

import (
	"crypto/subtle"
	"io"

	"github.com/flynn/noise"
)

// A fakeKey is a key exchange with no secrecy: its public key is its private one. As with X25519,
// two ends agree only if each has the other's key intact. The rest of the handshake stays real.
type fakeKey [ephemeralLen]byte

func newFakeKey(private [ephemeralLen]byte) noise.DHFunc { return (*fakeKey)(&private) }

func (k *fakeKey) GenerateKeypair(io.Reader) (noise.DHKey, error) {
	return noise.DHKey{Private: k[:], Public: k[:]}, nil
}

func (k *fakeKey) DH(_, public []byte) ([]byte, error) {
	shared := make([]byte, len(k))
	subtle.XORBytes(shared, k[:], public)
	return shared, nil
}

func (*fakeKey) DHLen() int     { return ephemeralLen }
func (*fakeKey) DHName() string { return "fake" }
