//go:build !linux || portable

package host

import (
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
)

// A KeyChange replaces an endpoint's keys, which only its stack holds.
type KeyChange struct{ keys []link.Key }

// PrepareKeys has nothing to prepare.
func (*Resources) PrepareKeys(keys []link.Key) (*KeyChange, error) {
	return &KeyChange{keys: keys}, nil
}

// Apply gives the keys to the stack.
func (c *KeyChange) Apply(stack *proto.Stack) error { return stack.SetKeys(c.keys) }

// Close does nothing.
func (*KeyChange) Close() {}
