package xnic

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/xnic-net/xnic/internal/secret"
)

// KeySize is the length of a key in bytes.
const KeySize = 32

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

// ReadKeyFile reads a file that holds one key as 64 hexadecimal digits. Blank lines,
// white space around the key, and anything from # to the end of a line are ignored.
// If path seems to be a key itself, the error does not show it.
func ReadKeyFile(path string) ([]byte, error) {
	key, err := readKeyFile(path)
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, secret.Hide(fmt.Errorf("xnic: key file %q: %w; run as its owner, or give this user a copy", path, err))
	case err != nil:
		return nil, secret.Hide(fmt.Errorf(`xnic: key file %q: %w; "xnic keygen -o FILE" makes one`, path, err))
	}
	return key, nil
}

func readKeyFile(path string) ([]byte, error) {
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
	return parseKey(string(text))
}

// parseKey never quotes the text, which may be most of a secret.
func parseKey(text string) (key []byte, err error) {
	text = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		found, err := hex.DecodeString(line)
		switch {
		case err != nil || len(found) != KeySize:
			return nil, fmt.Errorf("line %d is not %d hexadecimal digits in ASCII or UTF-8", i+1, 2*KeySize)
		case key != nil:
			return nil, fmt.Errorf("line %d holds a second key", i+1)
		}
		key = found
	}
	if key == nil {
		return nil, errors.New("it holds no key")
	}
	return key, nil
}

func checkKey(key []byte) error {
	if len(key) == 0 || len(key) == KeySize {
		return nil
	}
	return fmt.Errorf("%w: Key has %d bytes and must have %d; NewKey and ReadKeyFile return one", ErrInvalid, len(key), KeySize)
}

func (c *Config) completeKey() (err error) {
	if len(c.Key) > 0 {
		c.Key = bytes.Clone(c.Key) // the caller may clear its slice once Open has returned
		return nil
	}
	path := os.Getenv(keyFileVariable)
	if path == "" {
		return ErrNoKey
	}
	c.Key, err = ReadKeyFile(path)
	return err
}
