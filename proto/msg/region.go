package msg

import (
	"encoding/binary"
	"fmt"

	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/wire"
)

// Rights says what peers may do with a region.
type Rights uint8

// The rights.
const (
	Read Rights = 1 << iota
	Write
)

// A Handle names a region, and is the permission to use it: a number and a secret.
type Handle [16]byte

func handleOf(region, secret uint64) (h Handle) {
	binary.LittleEndian.PutUint64(h[:], region)
	binary.LittleEndian.PutUint64(h[8:], secret)
	return h
}

func (h Handle) split() (region, secret uint64) {
	return binary.LittleEndian.Uint64(h[:]), binary.LittleEndian.Uint64(h[8:])
}

// KeyHandle returns the handle of a region that its owner has given a key. Its number is zero.
func KeyHandle(key uint64) Handle { return handleOf(0, key) }

// A region is registered memory.
type region struct {
	memory []byte
	rights Rights
	secret uint64
	users  int // transfers that are under way
}

// A regionTable holds the registered memory, and decides which accesses are allowed.
type regionTable struct {
	byNumber slot.Table[region]
	byKey    map[uint64]*region
}

func (t *regionTable) addKeyed(key uint64, memory []byte, rights Rights) error {
	if t.byKey[key] != nil {
		return fmt.Errorf("%w: other memory is registered under the key %d", ErrInvalid, key)
	}
	t.byKey[key] = &region{memory: memory, rights: rights}
	return nil
}

func (t *regionTable) find(number, secret uint64) *region {
	if number == 0 {
		return t.byKey[secret]
	}
	if g := t.byNumber.Get(slot.ID(number)); g != nil && g.secret == secret {
		return g
	}
	return nil
}

// remove returns the region that a handle named, or nil.
func (t *regionTable) remove(h Handle) *region {
	number, secret := h.split()
	g := t.find(number, secret)
	if number == 0 {
		delete(t.byKey, secret)
	} else if g != nil {
		t.byNumber.Remove(slot.ID(number))
	}
	return g
}

// permit returns the region of an access, or else the reason to refuse it.
func (t *regionTable) permit(number, secret, offset, length uint64, rights Rights) (g *region, refusal uint64) {
	switch g := t.find(number, secret); {
	case g == nil:
		return nil, wire.ReasonNoRegion
	case g.rights&rights != rights:
		return nil, wire.ReasonNoRight
	case offset > uint64(len(g.memory)) || length > uint64(len(g.memory))-offset:
		return nil, wire.ReasonBounds
	default:
		return g, 0
	}
}

// Register opens memory to the peers that are given the handle. secret is random.
func (e *Engine) Register(memory []byte, rights Rights, secret uint64) (Handle, error) {
	if err := e.mayRegister(rights); err != nil {
		return Handle{}, err
	}
	number := e.regions.byNumber.Add(&region{memory: memory, rights: rights, secret: secret})
	return handleOf(uint64(number), secret), nil
}

// RegisterKey opens memory to the peers that know the key.
func (e *Engine) RegisterKey(key uint64, memory []byte, rights Rights) error {
	if err := e.mayRegister(rights); err != nil {
		return err
	}
	return e.regions.addKeyed(key, memory, rights)
}

func (e *Engine) mayRegister(rights Rights) error {
	switch {
	case e.closed:
		return ErrClosed
	case rights == 0 || rights&^(Read|Write) != 0:
		return fmt.Errorf("%w: rights must be RemoteRead, RemoteWrite or both", ErrInvalid)
	}
	return nil
}

// Deregister takes a region back, and ends the transfers that use it.
func (e *Engine) Deregister(h Handle) error {
	g := e.regions.remove(h)
	if g == nil {
		return fmt.Errorf("%w: the handle is not of this endpoint, or has been deregistered", ErrInvalid)
	}
	for p := range e.peers.all() {
		if g.users == 0 {
			break
		}
		p.target.revoke(g)
	}
	return nil
}
