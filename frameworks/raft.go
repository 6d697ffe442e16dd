package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

// raftTimeout is the time without a heartbeat after which a node stands for election.
const raftTimeout = 300 * time.Millisecond

// A streamLayer is all that raft needs to run on another network.
type streamLayer struct {
	net.Listener
	dial dialFunc
}

func (s streamLayer) Dial(addr raft.ServerAddress, limit time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.dial(ctx, "tcp", string(addr))
}

// newRaftNode starts a node that keeps its log and snapshots in memory, and whose ID is its address.
// It waits to be bootstrapped, or to hear from a leader.
func newRaftNode(layer streamLayer, machine raft.FSM, config *raft.Config) (*raft.Raft, error) {
	config.LocalID = raft.ServerID(layer.Addr().String())
	config.HeartbeatTimeout = raftTimeout
	config.ElectionTimeout = raftTimeout
	config.LeaderLeaseTimeout = raftTimeout
	config.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Warn})
	transport := raft.NewNetworkTransportWithLogger(layer, 3, timeout, config.Logger)
	store := raft.NewInmemStore()
	return raft.NewRaft(config, machine, store, store, raft.NewInmemSnapshotStore(), transport)
}

func bootstrap(node *raft.Raft, addrs []string) error {
	var cluster raft.Configuration
	for _, addr := range addrs {
		cluster.Servers = append(cluster.Servers, raft.Server{ID: raft.ServerID(addr), Address: raft.ServerAddress(addr)})
	}
	return node.BootstrapCluster(cluster).Error()
}

// An echoMachine answers each command with itself. It has no state, and a run ends long before raft's first snapshot.
type echoMachine struct{ raft.FSM }

func (echoMachine) Apply(entry *raft.Log) any { return entry.Data }

func newEchoNode(e *bench.End) (*raft.Raft, error) {
	listener, err := e.Listen()
	if err != nil {
		return nil, err
	}
	config := raft.DefaultConfig()
	config.SnapshotInterval = 24 * time.Hour
	return newRaftNode(streamLayer{listener, e.Dial}, echoMachine{}, config)
}

func startRaft(e *bench.End) error {
	_, err := newEchoNode(e)
	return err
}

// measureRaft times commits at the leader. This node wins the election, since the others know of no cluster until then.
func measureRaft(e *bench.End) ([]bench.Quantity, error) {
	node, err := newEchoNode(e)
	if err != nil {
		return nil, err
	}
	addrs := []string{e.Local.String()}
	for _, follower := range e.Remotes {
		addrs = append(addrs, follower.String())
	}
	if err := bootstrap(node, addrs); err != nil {
		return nil, err
	}
	select {
	case <-node.LeaderCh():
	case <-time.After(timeout):
		return nil, errors.New("raft has elected no leader")
	}
	return e.TimeCalls(func(_ context.Context, _ uint64, request, _ []byte) ([]byte, error) {
		// Raft takes no context. The time-out bounds the wait for its queue, and the leader's lease bounds the rest.
		commit := node.Apply(request, timeout)
		if err := commit.Error(); err != nil {
			return nil, err
		}
		return commit.Response().([]byte), nil
	})
}
