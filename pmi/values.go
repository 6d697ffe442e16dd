package pmi

import (
	"context"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// PutBytes stores the text "LENGTH:BASE64" in chunks, the first under the
// caller's key and the rest under "KEY~1", "KEY~2" and so on.
const (
	chunkMark = "~"

	// With the longest name and key, a chunk still fits in maxRequest.
	maxChunk = 512

	// The first chunk must hold the length and its colon.
	minChunk = 20
)

// Put publishes a value, which every rank can get after the next Barrier. Put
// each key once.
//
// Keys and values are printable ASCII without spaces or backslashes, and not
// empty. A key holds no '=' or '~'. All known launchers take keys of 63 bytes
// and values of 512; what is too long is refused, never cut.
func (c *Client) Put(ctx context.Context, key, value string) error {
	if err := c.checkKey(key, 0); err != nil {
		return err
	}
	if !isWord(value) || len(value) >= c.valueMax {
		return fmt.Errorf("pmi: put %s: a value is 1 to %d printable ASCII characters without spaces or backslashes: "+
			"use PutBytes for anything else", key, c.valueMax-1)
	}
	return c.put(ctx, key, value)
}

// Get returns a value given to Put. It does not wait: the error is ErrNotFound
// if no rank put the key before the last Barrier.
func (c *Client) Get(ctx context.Context, key string) (string, error) {
	if err := c.checkKey(key, 0); err != nil {
		return "", err
	}
	return c.get(ctx, key)
}

// PutBytes is Put for any bytes, or none. Up to 380 bytes take one request.
// Longer values take more, under keys made by adding '~' and a number to key.
func (c *Client) PutBytes(ctx context.Context, key string, value []byte) error {
	size := min(maxChunk, c.valueMax-1)
	if size < minChunk {
		return fmt.Errorf("pmi: put %s: the launcher's values of %d bytes are too short to carry binary data", key, size)
	}
	text := strconv.Itoa(len(value)) + ":" + base64.RawURLEncoding.EncodeToString(value)
	last := (len(text) - 1) / size
	if err := c.checkKey(key, last); err != nil {
		return err
	}
	for i := range last + 1 {
		if err := c.put(ctx, chunkKey(key, i), text[i*size:min((i+1)*size, len(text))]); err != nil {
			return err
		}
	}
	return nil
}

// GetBytes is Get for a value given to PutBytes.
func (c *Client) GetBytes(ctx context.Context, key string) ([]byte, error) {
	first, err := c.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	header, rest, found := strings.Cut(first, ":")
	length, err := strconv.ParseUint(header, 10, 40)
	if !found || err != nil {
		return nil, notBytes(key)
	}
	// Memory follows what arrives, not what the header claims.
	text := []byte(rest)
	for i := 1; len(text) < base64.RawURLEncoding.EncodedLen(int(length)); i++ {
		chunk, err := c.get(ctx, chunkKey(key, i))
		if err != nil {
			return nil, err
		}
		text = append(text, chunk...)
	}
	value, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(value) != int(length) {
		return nil, notBytes(key)
	}
	return value, nil
}

func notBytes(key string) error {
	return fmt.Errorf("pmi: get %s: the value was not written by PutBytes: read it with Get", key)
}

func chunkKey(key string, chunk int) string {
	if chunk == 0 {
		return key
	}
	return key + chunkMark + strconv.Itoa(chunk)
}

// checkKey refuses a key that a launcher would misread, or silently cut as
// Hydra 4.0 does.
func (c *Client) checkKey(key string, lastChunk int) error {
	if !isWord(key) || strings.ContainsAny(key, "="+chunkMark) {
		return fmt.Errorf(`pmi: key %q: use printable ASCII without spaces, '\', '=' or '~'`, key)
	}
	if longest := chunkKey(key, lastChunk); len(longest) >= c.keyMax {
		return fmt.Errorf("pmi: key %q is longer than the launcher's limit of %d bytes", longest, c.keyMax-1)
	}
	return nil
}

func (c *Client) put(ctx context.Context, key, value string) error {
	if _, err := c.call(ctx, "cmd=put kvsname="+c.name+" key="+key+" value="+value, "put_result"); err != nil {
		return fmt.Errorf("pmi: put %s: %w", key, err)
	}
	return nil
}

func (c *Client) get(ctx context.Context, key string) (string, error) {
	reply, err := c.exchange(ctx, "cmd=get kvsname="+c.name+" key="+key, "get_result")
	if err != nil {
		return "", fmt.Errorf("pmi: get %s: %w", key, err)
	}
	// Hydra 4.0 sends value=unknown with its refusal. Under RFC 13 a mapping
	// that is too long comes as an empty value.
	if reply.refusal() != nil || reply["found"] == "FALSE" || reply["value"] == "" {
		return "", fmt.Errorf("%w: %s", ErrNotFound, key)
	}
	return reply["value"], nil
}
