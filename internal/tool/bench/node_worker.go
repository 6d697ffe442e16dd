package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/node/service"
)

// nodeSocket is abstract, so each lab host has its own.
const nodeSocket = "@xnic-bench-node"

// crowdPatience allows for a rank that shares its CPU with dozens.
const crowdPatience = 30 * time.Second

// A step is a part of the node study.
type step string

const (
	tallyStep  step = "tally" // give your counters; a manager takes no other
	openStep   step = "open"
	greetStep  step = "greet" // exchange a message with your partner
	meshStep   step = "mesh"  // and with every rank of the other host
	streamStep step = "stream"
	pingStep   step = "ping"
)

// A cue tells a worker to take a step.
type cue struct {
	Step    step
	Windows int // of a stream
}

// A reply says that a worker has done as it was cued.
type reply struct {
	Traffic     Traffic // since it started
	Connections int     // of a manager
	Latency     Figures
}

// manage runs a node manager.
func (w *worker) manage(ctx context.Context) error {
	cued := make(chan cue)
	go func() {
		for q := (cue{}); w.in.Decode(&q) == nil; {
			cued <- q
		}
	}()
	report := func(m *manager.Manager) {
		select {
		case <-cued:
			s := m.Stats()
			// This fails only if the parent has died, and then so does this process.
			_ = w.out.Encode(reply{Traffic: datagrams(s.Device, s.Link), Connections: s.Connections})
		default:
		}
	}
	return service.Run(ctx, service.Config{Interface: w.Addr.Addr().String(), Socket: nodeSocket, Report: report})
}

// A rank is a worker whose Peers are the ranks of the other host, its partner first.
type rank struct {
	*worker
	endpoint *xnic.Endpoint
	partner  *endpointTransport
}

func (w *worker) followCues(ctx context.Context) error {
	r := rank{worker: w}
	for {
		var q cue
		if err := w.in.Decode(&q); err != nil {
			return fmt.Errorf("read a cue: %w", err)
		}
		done, err := r.follow(ctx, q)
		if err == nil {
			err = w.out.Encode(done)
		}
		if err != nil {
			return err
		}
	}
}

func (r *rank) follow(ctx context.Context, q cue) (done reply, err error) {
	switch q.Step {
	case tallyStep:
		if r.endpoint != nil {
			done.Traffic = trafficOf(r.endpoint)
		}
	case openStep:
		config := r.worker.endpoint(r.Addr.String())
		config.Key, config.NodeSocket = r.Key, nodeSocket
		r.endpoint, err = xnic.Open(config)
	case greetStep:
		r.partner, err = r.meet(ctx, r.Peers[0])
	case meshStep:
		err = r.meetTheRest(ctx)
	case streamStep:
		err = r.stream(q.Windows)
	case pingStep:
		err = r.ping(&done.Latency)
	}
	return done, err
}

// meet exchanges a message with peer or, at a server, with whoever comes next.
func (r *rank) meet(ctx context.Context, peer netip.AddrPort) (*endpointTransport, error) {
	if r.Serve {
		return admit(ctx, r.endpoint)
	}
	return greet(ctx, r.endpoint, peer.String())
}

func (r *rank) meetTheRest(ctx context.Context) error {
	var all sync.WaitGroup
	failures := make([]error, len(r.Peers))
	for i, peer := range r.Peers[1:] {
		all.Go(func() { _, failures[i] = r.meet(ctx, peer) })
	}
	all.Wait()
	return errors.Join(failures...)
}

func (r *rank) stream(windows int) error {
	o := order{Size: pingSize}
	contents := bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(windows)), windowMessages)
	r.partner.allow(crowdPatience + maxGrowth*r.Duration)
	if !r.Serve {
		return r.partner.sendStream(o.window(contents), windows)
	}
	arrived := make([]byte, len(contents))
	err := r.partner.receiveStream(o.window(arrived), windows)
	if err == nil && !bytes.Equal(arrived, contents) {
		return errCorrupt
	}
	return err
}

func (r *rank) ping(f *Figures) error {
	if r.Serve {
		return serve(r.partner)
	}
	c := client{transport: r.partner, duration: r.Duration}
	err := c.latency(pingSize, f)
	if err == nil {
		_, err = c.finish()
	}
	return err
}
