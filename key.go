package xnic

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/xnic-net/xnic/internal/keylist"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/proto/link"
)

// KeySize is the length of a key in bytes.
const KeySize = 32

// MaxKeys is the most keys that an endpoint or a key file may hold.
const MaxKeys = keylist.Max

const maxKeyFile = 64 << 10

// NewKey returns a new random key.
func NewKey() []byte {
	key := make([]byte, KeySize)
	fillRandom(key)
	return key
}

func fillRandom(b []byte) {
	_, _ = rand.Read(b) // documented never to fail
}

// FormatKey returns a key as the line that a key file holds.
func FormatKey(key []byte) string { return hex.EncodeToString(key) }

// A KeyID names a key without revealing it. It is no secret: a dial sends it in the clear.
type KeyID [8]byte

// String returns the id as 16 hexadecimal digits.
func (id KeyID) String() string { return hex.EncodeToString(id[:]) }

// KeyIDOf returns the id of a key, or the zero id if key does not have KeySize bytes.
func KeyIDOf(key []byte) KeyID {
	if len(key) != KeySize {
		return KeyID{}
	}
	return KeyID(link.KeyIDOf(link.Key(key)))
}

// ReadKeyFile returns the first of the keys that ReadKeys returns.
func ReadKeyFile(path string) ([]byte, error) {
	keys, err := ReadKeys(path)
	if err != nil {
		return nil, err
	}
	return keys[0], nil
}

// ReadKeys reads a file that holds from 1 to MaxKeys different keys, each as a line of 64 hexadecimal
// digits. Blank lines, white space around a key, and anything from # to the end of a line are ignored.
// If path seems to be a key itself, the error does not show it.
func ReadKeys(path string) ([][]byte, error) {
	keys, err := readKeys(path)
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, secret.Hide(fmt.Errorf("xnic: key file %q: %w; run as its owner, or give this user a copy", path, err))
	case err != nil:
		return nil, secret.Hide(fmt.Errorf(`xnic: key file %q: %w; "xnic keygen -o FILE" makes one`, path, err))
	}
	return keys, nil
}

func readKeys(path string) ([][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxKeyFile {
		return nil, fmt.Errorf("it is larger than %d bytes", maxKeyFile)
	}
	return parseKeys(string(text))
}

// parseKeys never quotes the text, which may be most of a secret.
func parseKeys(text string) (keys [][]byte, err error) {
	text = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
	lineOf := map[string]int{}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		key, err := hex.DecodeString(line)
		switch earlier := lineOf[string(key)]; {
		case err != nil || len(key) != KeySize:
			return nil, fmt.Errorf("line %d is not %d hexadecimal digits in ASCII or UTF-8", i+1, 2*KeySize)
		case earlier != 0:
			return nil, fmt.Errorf("line %d repeats the key of line %d, and each may be there once", i+1, earlier)
		case len(keys) == MaxKeys:
			return nil, fmt.Errorf("line %d holds one key more than the limit of %d", i+1, MaxKeys)
		}
		lineOf[string(key)] = i + 1
		keys = append(keys, key)
	}
	if keys == nil {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

func checkKey(key []byte) error {
	if len(key) == 0 || len(key) == KeySize {
		return nil
	}
	return fmt.Errorf("%w: Key has %d bytes and must have %d; NewKey and ReadKeyFile return one", ErrInvalid, len(key), KeySize)
}

// completeKey copies the keys, since the caller may clear its slices once Open has returned.
func (c *Config) completeKey() (err error) {
	keys := [][]byte{c.Key}
	switch path := os.Getenv(keyFileVariable); {
	case checkKey(c.Key) != nil:
		return nil // complete has reported it.
	case len(c.Key) > 0:
	case path == "":
		return ErrNoKey
	default:
		keys, err = ReadKeys(path)
		if err != nil {
			return err
		}
	}
	c.keys, err = keylist.Copy(append(keys, c.ExtraKeys...))
	if err != nil {
		return fmt.Errorf("%w (ExtraKeys count after Key, or after those of the key file)", err)
	}
	return nil
}

// SetKeys replaces the endpoint's keys, of which it holds from 1 to MaxKeys. It dials with the first, and
// accepts all. If SetKeys fails, nothing has changed. A job's key cannot be changed.
//
// A connection keeps the key that it was made with. If that key is gone, the connection ends at once, and operations
// on both sides fail with ErrPeerClosed and ErrKeyRemoved. Messages that have arrived can still be received.
//
// If the first key changes, the connections that this endpoint has dialed go on working, but their addresses no longer
// stand for them: Connect, and packages rpc and xnet, make new ones. So three calls replace a key without a failed
// call, if each is made on all endpoints before the next: SetKeys(old, new), SetKeys(new, old) and SetKeys(new).
func (e *Endpoint) SetKeys(keys ...[]byte) error {
	list, err := keylist.Copy(keys)
	if err != nil {
		return err
	}
	e.settingKeys.Lock()
	defer e.settingKeys.Unlock()
	e.driver.Lock()
	err = e.checkKeysMayChange()
	e.driver.Unlock()
	if err != nil {
		return err
	}
	change, err := e.host.PrepareKeys(list)
	if err != nil {
		return fmt.Errorf("xnic: set keys: %w", err)
	}
	defer change.Close()

	e.driver.Lock()
	defer e.driver.Unlock()
	if err := e.checkKeysMayChange(); err != nil { // It may have been closed meanwhile.
		return err
	}
	if err := change.Apply(e.stack); err != nil {
		return fmt.Errorf("xnic: set keys: %w", err)
	}
	e.driver.Push()
	return nil
}

var errJobKey = fmt.Errorf("%w: a job has one key, which it makes itself; SetKeys and ExtraKeys are for endpoints from Open", ErrInvalid)

func (e *Endpoint) checkKeysMayChange() error {
	if e.stack.Job != nil {
		return errJobKey
	}
	return e.messages.Err()
}

// PeerKeyID returns the id of the key with which the connection to a peer was made. It reports false if
// there has been no connection yet, or the peer is unknown or left long ago. For Self it gives the first key's.
func (e *Endpoint) PeerKeyID(peer int) (KeyID, bool) {
	e.driver.Lock()
	defer e.driver.Unlock()
	id, ok := e.messages.KeyOf(peer)
	return KeyID(id), ok
}
