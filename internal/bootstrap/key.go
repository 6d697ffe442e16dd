package bootstrap

import (
	"bytes"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
)

// Hydra and Slurm carry values between hosts in the clear. So rank 0 seals the job's
// secret to a key that each rank has made for the purpose, with HPKE (RFC 9180).
var (
	kem  = hpke.DHKEM(ecdh.X25519())
	info = []byte("xnic job secret")
)

const (
	keySize   = 32
	checkSize = 8
)

func newSecret() []byte {
	secret := make([]byte, keySize)
	rand.Read(secret)
	return secret
}

func seal(secret, publicKey []byte) ([]byte, error) {
	to, err := kem.NewPublicKey(publicKey)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(to, hpke.HKDFSHA256(), hpke.AES256GCM(), info, secret)
}

// unseal returns the job's key.
func unseal(private hpke.PrivateKey, sealed, userKey, wantCheck []byte) ([]byte, error) {
	secret, err := hpke.Open(private, hpke.HKDFSHA256(), hpke.AES256GCM(), info, sealed)
	if err != nil {
		return nil, fmt.Errorf("the launcher has garbled the job's key: %w", err)
	}
	jobKey, check, err := derive(secret, userKey)
	if err == nil && !bytes.Equal(check, wantCheck) {
		err = errors.New("its Config.Key differs from rank 0's; give all ranks the same, or none")
	}
	return jobKey, err
}

// derive returns the job's key, and a value that shows whether two ranks have the same.
func derive(secret, userKey []byte) (jobKey, check []byte, err error) {
	both, err := hkdf.Key(sha256.New, secret, userKey, "xnic job key", keySize+checkSize)
	if err != nil {
		return nil, nil, err
	}
	return both[:keySize:keySize], both[keySize:], nil
}
