package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/node/service"
)

const (
	// nodeSocket is abstract, so each lab host has its own.
	nodeSocket = "@xnic-bench-node"
	// rankTimeout allows for a rank that shares its CPU with dozens of others.
	rankTimeout = 30 * time.Second
)

// A step is a request to a worker of the node study.
type step struct {
	Op      int
	Windows int // of a stream
}

const (
	stepCounters = iota // the only step that a manager takes
	stepOpen
	stepConnect    // to the partner
	stepConnectAll // to the remaining ranks of the other host
	stepStream
	stepPing
)

// A stepReply says that a worker has finished a step.
type stepReply struct {
	Traffic     Traffic // since the worker started
	Connections int     `rounds:"max"` // of a manager
	Latency     Figures
}

func runNodeManager(w *worker) error {
	steps := make(chan step)
	go func() {
		for s := (step{}); w.in.Decode(&s) == nil; {
			steps <- s
		}
	}()
	report := func(m *manager.Manager) {
		select {
		case <-steps:
			s := m.Stats()
			w.reply(stepReply{Traffic: datagrams(s.Device, s.Link), Connections: s.Connections})
		default:
		}
	}
	getenv := func(name string) string {
		if name == "XNIC_ATTACH" && w.Attach != "" {
			return string(w.Attach)
		}
		return os.Getenv(name)
	}
	return service.Run(w.ctx, service.Config{Interface: w.Local.Addr().String(), Socket: nodeSocket, Getenv: getenv, Report: report})
}

// A nodeRank is a worker whose Remotes are the ranks of the other host, with its partner first.
type nodeRank struct {
	*worker
	endpoint *xnic.Endpoint
	partner  *endpointTransport

	contents, arrived []byte // a window of a stream
}

func runNodeRank(w *worker) error {
	r := nodeRank{worker: w}
	for {
		var s step
		if err := w.in.Decode(&s); err != nil {
			return fmt.Errorf("read a step: %w", err)
		}
		reply, err := r.take(s)
		if err != nil {
			return err
		}
		w.reply(reply)
	}
}

func (r *nodeRank) take(s step) (reply stepReply, err error) {
	switch s.Op {
	case stepCounters:
		if r.endpoint != nil {
			reply.Traffic = trafficIn(r.endpoint.Stats())
		}
	case stepOpen:
		config := r.endpointConfig(r.Local.String())
		config.Key = r.Key
		config.NodeSocket = nodeSocket
		r.endpoint, err = xnic.Open(config)
	case stepConnect:
		r.partner, err = r.connect(r.Remotes[0])
	case stepConnectAll:
		var all sync.WaitGroup
		failures := make([]error, len(r.Remotes))
		for i, peer := range r.Remotes[1:] {
			all.Go(func() { _, failures[i] = r.connect(peer) })
		}
		all.Wait()
		err = errors.Join(failures...)
	case stepStream:
		err = r.stream(s.Windows)
	case stepPing:
		err = r.ping(&reply.Latency)
	}
	return reply, err
}

// connect exchanges a message with peer or, at a server, with the next client.
func (r *nodeRank) connect(peer netip.AddrPort) (*endpointTransport, error) {
	if r.Serve {
		return accept(r.ctx, r.endpoint)
	}
	return dial(r.ctx, r.endpoint, peer.String())
}

func (r *nodeRank) stream(windows int) error {
	cmd := command{Size: uint32(r.Sizes[0])}
	if r.contents == nil {
		r.contents = make([]byte, cmd.span())
		r.arrived = make([]byte, cmd.span())
		_, _ = rand.NewChaCha8([32]byte(r.Key)).Read(r.contents) // It never fails.
	}
	// Each stream has its own mark, so that bytes left from an earlier one cannot pass the check.
	for _, message := range cmd.window(r.contents) {
		message[0]++
		message[len(message)/2]++
	}
	r.partner.setTimeout(rankTimeout + maxGrowth*r.Duration)
	if !r.Serve {
		return r.partner.sendStream(cmd.window(r.contents), windows)
	}
	err := r.partner.receiveStream(cmd.window(r.arrived), windows)
	if err == nil && !bytes.Equal(r.arrived, r.contents) {
		return errCorrupt
	}
	return err
}

func (r *nodeRank) ping(f *Figures) error {
	if r.Serve {
		return serve(r.partner)
	}
	c := client{transport: r.partner, duration: r.Duration}
	err := c.latency(r.Sizes[0], f)
	if err == nil {
		_, err = c.finish()
	}
	return err
}
