package shm

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/proto/link"
)

const (
	// version covers the hello, the layout of the rings and the frames in them.
	version   = 2
	maxHello  = 128
	minRecord = 256
)

// A hello is the first message each way. It shows that the sender has the key and
// the protection, so that shared memory admits the same peers as the network. It is no
// defence against the same user, who can read the key anyway. Other users are never answered.
type hello struct {
	from      netip.AddrPort
	maxRecord int
	key       link.Key // is not sent, but makes the MAC
}

func (c *Config) seal(h hello) []byte {
	body := binary.LittleEndian.AppendUint16([]byte{version}, uint16(h.maxRecord))
	body, _ = h.from.AppendBinary(body) // it cannot fail
	return append(body, c.mac(h.key, body)...)
}

// open reads a hello that was sealed with one of some keys.
func (c *Config) open(message []byte, keys ...link.Key) (h hello, ok bool) {
	end := len(message) - sha256.Size
	if end < 3 || message[0] != version {
		return h, false
	}
	i := slices.IndexFunc(keys, func(key link.Key) bool { return hmac.Equal(message[end:], c.mac(key, message[:end])) })
	if i < 0 {
		return h, false
	}
	h.key = keys[i]
	h.maxRecord = int(binary.LittleEndian.Uint16(message[1:]))
	ok = h.from.UnmarshalBinary(message[3:end]) == nil && h.from.IsValid() && h.maxRecord >= minRecord
	return h, ok
}

func (c *Config) mac(key link.Key, body []byte) []byte {
	mac := hmac.New(sha256.New, key[:])
	label := "xnic shared memory, sealed"
	if c.Trusted {
		label = "xnic shared memory, trusted"
	}
	mac.Write([]byte(label))
	mac.Write(body)
	return mac.Sum(nil)
}
