package main

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/xnic-net/xnic/xnet"
)

// A store is a state machine whose command is a number and then its value. A command that is
// repeated after a change of leader does no harm.
type store struct {
	mu       sync.Mutex
	values   map[uint32][]byte
	restores int
}

func (s *store) Apply(entry *raft.Log) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[binary.BigEndian.Uint32(entry.Data)] = entry.Data[4:]
	return nil
}

func (s *store) Snapshot() (raft.FSMSnapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot(maps.Clone(s.values)), nil
}

func (s *store) Restore(from io.ReadCloser) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restores++
	clear(s.values)
	return gob.NewDecoder(from).Decode(&s.values)
}

// verify checks that the store holds the first count bodies, and returns how many snapshots it has restored.
func (s *store) verify(count int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.values) != count {
		return 0, fmt.Errorf("the store has %d values, not %d", len(s.values), count)
	}
	for n := range count {
		if !bytes.Equal(s.values[uint32(n)], body(n)) {
			return 0, fmt.Errorf("value %d is wrong", n)
		}
	}
	return s.restores, nil
}

type snapshot map[uint32][]byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	return errors.Join(gob.NewEncoder(sink).Encode(s), sink.Close())
}

func (snapshot) Release() {}

// batchSize is the number of values that the command "commit" stores.
const batchSize = 100

func raftRole(a *agent, addr string) error {
	listener, err := a.listen(addr)
	if err != nil {
		return err
	}
	machine := &store{values: map[uint32][]byte{}}
	config := raft.DefaultConfig()
	config.TrailingLogs = 8 // A snapshot then discards the entries that an empty node would need.
	node, err := newRaftNode(streamLayer{listener, xnet.DialContext}, machine, config)
	if err != nil {
		return err
	}
	a.commands["bootstrap"] = func(addrs []string) (any, error) { return nil, bootstrap(node, addrs) }
	a.commands["snapshot"] = func([]string) (any, error) { return nil, node.Snapshot().Error() }
	a.commands["commit"] = withNumber(func(first int) (any, error) { return nil, commitBatch(node, first) })
	a.commands["verify"] = withNumber(func(count int) (any, error) { return machine.verify(count) })
	return nil
}

func withNumber(command func(int) (any, error)) func([]string) (any, error) {
	return func(args []string) (any, error) {
		n, err := strconv.Atoi(args[0])
		if err != nil {
			return nil, err
		}
		return command(n)
	}
}

func commitBatch(node *raft.Raft, first int) error {
	for n := first; n < first+batchSize; n++ {
		command := append(binary.BigEndian.AppendUint32(nil, uint32(n)), body(n)...)
		if err := node.Apply(command, timeout).Error(); err != nil {
			return err
		}
	}
	return nil
}

// commit commits a batch through whichever node leads, waits until all have it, and returns the leader's index.
func (s *site) commit(nodes []*process, first int) (leader int) {
	s.t.Helper()
	s.await(func() error {
		leader = (leader + 1) % len(nodes)
		return nodes[leader].ask(nil, "commit", strconv.Itoa(first))
	})
	for _, node := range nodes {
		s.await(func() error { return node.ask(nil, "verify", strconv.Itoa(first+batchSize)) })
	}
	return leader
}

func TestRaftElectsAndSendsASnapshot(t *testing.T) {
	withAndWithoutLoss(t, 3, func(t *testing.T, s *site) {
		nodes := []*process{s.start("raft", 0), s.start("raft", 1), s.start("raft", 2)}
		check(t, nodes[0].ask(nil, "bootstrap", s.addr(0), s.addr(1), s.addr(2)))
		leader := s.commit(nodes, 0)

		nodes[leader].kill()
		survivors := slices.Delete(slices.Clone(nodes), leader, leader+1)
		s.commit(survivors, batchSize)
		for _, node := range survivors {
			check(t, node.ask(nil, "snapshot"))
		}

		nodes[leader] = s.start("raft", leader)
		var restores int
		s.await(func() error { return nodes[leader].ask(&restores, "verify", strconv.Itoa(2*batchSize)) })
		if restores == 0 {
			t.Error("the new node has caught up without a snapshot")
		}
		s.commit(nodes, 2*batchSize)
		s.wantPath(nodes[0].stats(), nodes[1].stats(), nodes[2].stats())
	})
}
