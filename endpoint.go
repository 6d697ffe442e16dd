package xnic

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// An Endpoint sends and receives messages on one address. It is safe for
// concurrent use, and must be closed.
type Endpoint struct {
	driver
	messages    *msg.Engine
	info        Info
	events      *eventQueue
	neighbours  *shm.Connector   // nil if there is no shared memory
	trunk       *node.Client     // nil but for DeviceNode
	beacon      *statsock.Server // nil if it could not be lit
	closing     bool
	closeOnce   sync.Once
	deviceStats device.Stats
	passedOver  Request // the finished request that WaitAny is to return next
}

// Open opens an endpoint, which accepts peers that hold its key from then on.
func Open(config Config) (*Endpoint, error) {
	e, err := open(config)
	return e, secret.Hide(err)
}

func open(config Config) (*Endpoint, error) {
	if err := errors.Join(config.complete(), config.completeKey(), config.loadProfile()); err != nil {
		return nil, err
	}
	if err := config.applyInterface(); err != nil {
		return nil, err
	}
	addrs, err := resolve(context.Background(), config.Addr)
	if err != nil {
		return nil, err
	}
	o, err := openDeviceAmong(&config, addrs)
	if err != nil {
		return nil, fmt.Errorf("xnic: %w", err)
	}
	if err := o.record(&config, statsock.NoRank); err != nil {
		return nil, errors.Join(fmt.Errorf("xnic: %w", err), o.close())
	}
	e, err := newEndpoint(&config, o)
	if err == nil {
		e.light(&config, statsock.NoRank)
	}
	return e, err
}

// newEndpoint starts an endpoint on an outlet, which it owns from then on, even if it fails.
func newEndpoint(config *Config, o *outlet) (*Endpoint, error) {
	e := &Endpoint{info: o.info, events: newEventQueue(config)}
	stack, err := proto.New(o.device.Info().Addr, o.device, linkConfig(config, o.device.Info()), config.limits(), e.events.add)
	if err == nil {
		e.hub, err = shm.NewHub()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("xnic: %w", err), o.close())
	}
	e.device, e.messages, stack.Keep = o.device, stack.Messages, o.device.Keep
	e.info.Protection, e.info.ShortLimit, e.info.EagerLimit = config.Protection, stack.ShortLimit(), config.limits().Eager
	e.meetNeighbours(stack, config)
	if err := errors.Join(e.enrol(o.manager, stack, config), o.device.Watch(e.hub.FD())); err != nil {
		return nil, errors.Join(fmt.Errorf("xnic: %w", err), e.release())
	}
	if err := e.start(stack, config); err != nil {
		return nil, errors.Join(err, e.release())
	}
	if config.Logger != nil {
		config.Logger.Info("xnic: opened " + e.info.String())
	}
	return e, nil
}

func linkConfig(config *Config, dev device.Info) link.Config {
	// The host's name only tells apart endpoints on wildcard addresses; none will do.
	host, _ := os.Hostname()
	return link.Config{
		Key: [KeySize]byte(config.Key), Trusted: config.Protection == Trusted, Name: host + " " + dev.Addr.String(),
		MaxPayload: dev.MaxPayload, Backlog: dev.Backlog, Queues: dev.Queues, MaxPeers: config.MaxPeers,
		PeerTimeout: config.PeerTimeout, DialTimeout: config.dialTimeout, Random: fillRandom,
	}
}

// Close fails the pending operations with ErrClosed, delivers every send that had
// completed, says goodbye to the peers and releases the device. It waits for a peer that has
// no room for as long as that peer's program receives anything, and gives up after PeerTimeout
// without that. It returns an error if a completed send may not have been delivered, and no
// Flush has said so. Further calls return nil.
func (e *Endpoint) Close() (err error) {
	e.closeOnce.Do(func() {
		err = e.close()
		e.beacon.Close() // last, so that xnic stat shows what Close waits for
	})
	return err
}

func (e *Endpoint) close() error {
	e.lock()
	defer e.unlock()
	e.closing, e.dedicated = true, false
	e.stack.Shutdown(e.now())
	w := e.newWaiter()
	w.until = e.stack.Finished
	e.wait(w)
	e.stop()
	e.deviceStats = e.device.Stats()
	return errors.Join(e.messages.Undelivered(), e.release())
}

// release frees the port last, so that whoever gets it next finds its name free too.
func (e *Endpoint) release() (err error) {
	if e.neighbours != nil {
		err = e.neighbours.Close()
	}
	if e.trunk != nil {
		e.trunk.Close()
	}
	e.hub.Close()
	return errors.Join(err, e.device.Close())
}

// Flush waits until every send and remote access started for peer, or with AnyPeer for all peers, has
// reached the peer's endpoint. A message above Info.EagerLimit, or one for which the
// peer has no room, gets there only once the peer receives it. Flush returns an
// error if a send that had completed may not have been delivered: always, if the peer
// has gone, and otherwise to the next Flush and any that overlap it.
func (e *Endpoint) Flush(ctx context.Context, peer int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e.lock()
	defer e.unlock()
	if peer != AnyPeer {
		return e.complete(ctx, e.messages.Flush(peer), nil)
	}
	var errs []error
	for _, op := range e.messages.FlushAll() {
		err := e.complete(ctx, op, nil)
		if err != nil && (len(errs) == 0 || !errors.Is(errs[len(errs)-1], err)) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// never is the deadline of a wait that has none.
const never time.Duration = link.Never
