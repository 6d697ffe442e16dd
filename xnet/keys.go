package xnet

import (
	"errors"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/keylist"
)

// SetKeys is [Network.SetKeys] for the endpoints of [Listen] and [DialContext].
func SetKeys(keys ...[]byte) error { return defaultNetwork.SetKeys(keys...) }

// SetKeys calls [xnic.Endpoint.SetKeys] on each of the network's endpoints. Those that it opens later get
// the same keys, in place of the Config's or the key file's. A connection ends when its key is removed.
//
// Keys that are not valid change nothing. If a node manager refuses a key, its
// endpoints keep their keys while the others change, and SetKeys may be called again.
func (n *Network) SetKeys(keys ...[]byte) error {
	if n.given != nil {
		return n.given.SetKeys(keys...)
	}
	return n.endpoints.setKeys(keys)
}

// withKeys gives a config the keys from SetKeys, if that has been called. The lock is held.
func (t *endpoints) withKeys(config xnic.Config) xnic.Config {
	if t.keys != nil {
		config.Key = t.keys[0]
		config.ExtraKeys = t.keys[1:]
	}
	return config
}

func (t *endpoints) setKeys(keys [][]byte) error {
	list, err := keylist.Copy(keys)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.keys = make([][]byte, len(list))
	for i := range list {
		t.keys[i] = list[i][:]
	}
	var errs []error
	for _, e := range t.open {
		if e.works() {
			errs = append(errs, e.SetKeys(keys...))
		}
	}
	return errors.Join(errs...)
}
