//go:build linux && !portable

package host

import (
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// A KeyChange replaces an endpoint's keys. The owner calls PrepareKeys without the stack's lock, since that
// waits for the node manager, then Apply with the lock, and then Close. It makes one change at a time.
type KeyChange struct {
	resources *Resources
	keys      []link.Key
	enrolled  map[link.Key]*node.Attachment // the keys that are new to the manager
}

// PrepareKeys gives the node manager, if there is one, the keys that it lacks.
func (r *Resources) PrepareKeys(keys []link.Key) (*KeyChange, error) {
	change := &KeyChange{resources: r, keys: keys, enrolled: map[link.Key]*node.Attachment{}}
	for _, key := range keys {
		if r.attachment == nil || slices.Contains(r.keys, key) {
			continue
		}
		a, err := r.enrolFurther(key)
		if err != nil {
			change.Close()
			return nil, err
		}
		change.enrolled[key] = a
	}
	return change, nil
}

// enrolFurther makes the endpoint a client of its manager once more, with another key.
func (r *Resources) enrolFurther(key link.Key) (*node.Attachment, error) {
	first := r.attachment
	a, err := node.Inquire(first.Path(), r.addr.Addr())
	if err != nil {
		return nil, err
	}
	enrolment := r.config.enrolment(r.addr.Port(), key)
	enrolment.Beside = r.keys[0][:]
	if a.Manager.Addr == first.Manager.Addr {
		err = a.Enrol(enrolment)
	} else {
		err = fmt.Errorf("%w: another has taken its place at %s; open the endpoint again", ErrManagerLost, first.Path())
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Apply gives the keys to the stack, to shared memory and to the manager's clients. If it fails, nothing has changed.
func (c *KeyChange) Apply(stack *proto.Stack) error {
	r := c.resources
	err := c.startClients(stack)
	if err == nil {
		err = stack.SetKeys(c.keys)
	}
	if err == nil {
		r.keys = c.keys
	}
	// The peers' goodbyes have been written by now, and the manager still relays them.
	for key, client := range r.clients {
		if !slices.Contains(r.keys, key) {
			client.Leave(msg.ErrKeyRemoved)
			r.left.Sent += client.Stats.Sent
			r.left.Received += client.Stats.Received
			delete(r.clients, key)
		}
	}
	if r.attachment != nil {
		stack.Manager = r.clients[r.keys[0]]
	}
	if r.connector != nil {
		r.connector.SetKeys(r.keys)
	}
	return err
}

func (c *KeyChange) startClients(stack *proto.Stack) error {
	for key, a := range c.enrolled {
		client, err := c.resources.startClient(stack, a, key)
		if err != nil {
			return err
		}
		c.resources.clients[key] = client
	}
	return nil
}

// Close releases what Apply has not taken over.
func (c *KeyChange) Close() {
	for _, a := range c.enrolled {
		a.Close()
	}
}
