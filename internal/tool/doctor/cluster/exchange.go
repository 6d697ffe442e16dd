package cluster

import (
	"context"
	"encoding/json"
	"fmt"
)

// A reachList says for each host whether it has answered.
type reachList []bool

// exchange publishes what this rank says for its host and, if it is to listen, returns
// what every host has said.
func exchange[T Host | reachList | []view](ctx context.Context, m *member, step string, mine T, listen bool) ([]T, error) {
	key := func(host int) string { return fmt.Sprintf("xnic1-doctor-%s-%d", step, host) }
	if m.self >= 0 {
		text, err := json.Marshal(mine)
		if err == nil {
			err = m.store.PutBytes(ctx, key(m.self), text)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := m.store.Barrier(ctx); err != nil || !listen {
		return nil, err
	}
	all := make([]T, len(m.speakers))
	for host := range all {
		text, err := m.store.GetBytes(ctx, key(host))
		if err == nil {
			err = json.Unmarshal(text, &all[host])
		}
		if err != nil {
			return nil, fmt.Errorf("hear from rank %d: %w", m.speakers[host], err)
		}
	}
	return all, nil
}
