// Package keylist checks the keys that a program gives to an endpoint.
package keylist

import (
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// Max is the most keys that an endpoint may hold. After a restart, a peer may have to send as many
// packets before one gets the reset for its key.
const Max = 16

// Copy returns a copy of some keys, or why they will not do. Its errors count keys from 1, and show none.
func Copy(keys [][]byte) ([]link.Key, error) {
	if len(keys) == 0 || len(keys) > Max {
		return nil, fmt.Errorf("%w: there are %d keys, and an endpoint holds from 1 to %d", msg.ErrInvalid, len(keys), Max)
	}
	var list []link.Key
	for i, key := range keys {
		if size := len(link.Key{}); len(key) != size {
			return nil, fmt.Errorf("%w: key %d has %d bytes and must have %d; NewKey and ReadKeys return such keys", msg.ErrInvalid, i+1, len(key), size)
		}
		if earlier := slices.Index(list, link.Key(key)); earlier >= 0 {
			return nil, fmt.Errorf("%w: key %d is the same as key %d; give each key once", msg.ErrInvalid, i+1, earlier+1)
		}
		list = append(list, link.Key(key))
	}
	return list, nil
}
