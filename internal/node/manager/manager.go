// Package manager is the node manager: it owns a host's device and runs the link
// protocol for clients that may have no privileges, and that it does not trust.
//
// It only relays. The frames of a channel go from a client's connection to the one
// connection that its key has with the far host, and back. Windows, acknowledgements
// and messages are the endpoints' own business, so the manager parses no record.
package manager

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/internal/spin"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	spinTime = 200 * time.Microsecond
	// retryGap is how soon work that could not be finished is tried again.
	retryGap      = 100 * time.Microsecond
	sweepInterval = 100 * time.Millisecond
	lingerTime    = 500 * time.Millisecond
)

// A Device is what a manager sends through.
type Device struct {
	device.Device
	XDP         bool
	Description string
	// Ports is nil unless the device is bare: no kernel is behind its address.
	Ports Ports
}

// Config describes a manager.
type Config struct {
	// Listener is a descriptor from shm.Listen, which the manager takes over.
	Listener int
	// Addr is the address to serve. If it is not valid, the first client's counts.
	Addr netip.Addr
	// Open opens the device, once.
	Open   func(netip.Addr) (Device, error)
	Logger *slog.Logger
	// Report, if set, is called on the manager's goroutine ten times a second.
	Report func(*Manager)
}

// A Manager serves one address. Only Run's goroutine may touch it.
type Manager struct {
	config Config
	limits limits
	device Device // zero until it is opened
	hub    *shm.Hub
	epoch  time.Time
	now    time.Duration
	stats  Stats
	turn   int // of the tenant that is next to send first

	tenants []*tenant // one for each key; the first is the default tenant
	users   map[uint32]*user
	ports   map[uint16]*clientPort // one for each client of a bare device
	clients list.List[client]
	dialers list.List[client] // those with channels that wait for a dial, in turn

	dialAt, sweepAt time.Duration
	unflushed       bool
	overLimit       bool // a user may be over its limit of bytes
	acceptPaused    bool // the listener is not watched, for lack of descriptors

	waking sync.Mutex // keeps Wake from a device that is being opened or closed
}

// New returns a manager that is ready for clients.
func New(config Config) (m *Manager, err error) {
	m = &Manager{config: config, limits: defaultLimits, epoch: time.Now(), users: map[uint32]*user{}, ports: map[uint16]*clientPort{}}
	if m.hub, err = shm.NewHub(); err != nil {
		unix.Close(config.Listener)
		return nil, err
	}
	// The last close of a descriptor that a client has passed could block. Linux 6.16 lets us refuse them.
	_ = unix.SetsockoptInt(config.Listener, unix.SOL_SOCKET, unix.SO_PASSRIGHTS, 0)
	if err = m.hub.Watch(config.Listener, m.accept); err == nil && config.Addr.IsValid() {
		err = m.openDevice(config.Addr)
	}
	if err != nil {
		m.hub.Close()
		return nil, err
	}
	return m, nil
}

func (m *Manager) openDevice(addr netip.Addr) error {
	dev, err := m.config.Open(addr)
	if err != nil {
		return err
	}
	m.waking.Lock()
	defer m.waking.Unlock()
	m.device = dev
	// The default tenant has a key that nobody holds. It answers those that no tenant knows.
	if _, err = m.addTenant(randomKey(), false); err == nil {
		err = dev.Watch(m.hub.FD())
	}
	if err != nil {
		m.device, m.tenants = Device{}, nil
		return errors.Join(err, dev.Close())
	}
	if dev.Ports != nil {
		dev.Ports.Share(m.receiveOnPort)
	}
	m.config.Logger.Info("serving", "device", dev.Description)
	return nil
}

// Run serves until ctx ends or the device fails, and then releases everything.
func (m *Manager) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, m.wake)()
	policy := spin.Policy{Limit: spinTime}
	var err error
	for ctx.Err() == nil && err == nil {
		if m.device.Device == nil {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(m.hub.FD()), Events: unix.POLLIN}}, int(sweepInterval.Milliseconds()))
			m.hub.Disarm()
			m.step()
		} else if err = m.device.Err(); err == nil && !m.spin(&policy) {
			m.sleep()
		}
	}
	return errors.Join(err, m.close())
}

func (m *Manager) wake() {
	m.waking.Lock()
	defer m.waking.Unlock()
	if m.device.Device != nil {
		m.device.Wake()
	}
}

// spin polls until something moves, and reports false if it is time to sleep instead.
func (m *Manager) spin(policy *spin.Policy) bool {
	if m.step() {
		return true
	}
	start, yielded := m.now, false
	yieldAt, stopAt := policy.Patience(start)
	defer func() { policy.Waited(yielded) }()
	for m.now-start < stopAt {
		if m.now-start >= yieldAt {
			yielded = true
			runtime.Gosched()
			spin.Yield()
			policy.Yielded(m.now, time.Since(m.epoch))
		}
		if m.step() {
			return true
		}
	}
	return false
}

func (m *Manager) sleep() {
	until := m.sweepAt
	if m.dialers.Len() > 0 {
		until = min(until, max(m.dialAt, m.now+retryGap))
	}
	for _, s := range m.tenants {
		if until = min(until, s.link.Deadline()); s.link.Pending() || m.unflushed {
			until = min(until, m.now+retryGap)
		}
	}
	if m.hub.Arm() {
		m.device.Sleep(until - time.Since(m.epoch))
	}
	m.hub.Disarm()
}

// step relays what has come from either side, and reports whether there was any.
func (m *Manager) step() (moved bool) {
	m.now = time.Since(m.epoch)
	if moved = m.hub.Poll(m.now); m.now >= m.sweepAt {
		m.sweep()
	}
	if m.device.Device == nil {
		return moved
	}
	datagrams := m.device.Receive(m.now)
	for i := range datagrams {
		m.receive(&datagrams[i])
	}
	if m.enforceByteLimit(); m.dialers.Len() > 0 && m.now >= m.dialAt {
		m.dialNext()
	}
	moved = m.transmit() || moved
	m.unflushed = m.device.Flush()
	return moved || len(datagrams) > 0
}

// transmit has the tenants that send take turns at being first, since the rest may
// find the device full.
func (m *Manager) transmit() (sent bool) {
	first := m.turn
	for i := range m.tenants {
		if at := (first + i) % len(m.tenants); m.tenants[at].transmit() && !sent {
			m.turn, sent = at+1, true
		}
	}
	return sent
}

// receive gives a datagram to the tenant that it is for or, if that is not known, to all.
func (m *Manager) receive(d *device.Datagram) {
	for _, s := range m.tenants {
		if s.link.Claims(d) {
			s.link.Receive(m.now, d)
			return
		}
	}
	for _, s := range m.tenants {
		if s.link.Receive(m.now, d); link.IsHello(d) {
			return // one refusal will do
		}
	}
}

// usesID keeps tenants from picking the same id, which would give one the other's packets.
func (m *Manager) usesID(id wire.ConnID) bool {
	return slices.ContainsFunc(m.tenants, func(s *tenant) bool { return s.link.UsesID(id) })
}

// dismissClients reads their connections first, since a job's manager is stopped as soon as its ranks have exited.
func (m *Manager) dismissClients() {
	for c := m.clients.Front(); c != nil; c = m.clients.Front() {
		if c.tenant != nil {
			c.out.Conn.Drain()
		}
		c.remove()
	}
}

func (m *Manager) close() (err error) {
	m.dismissClients()
	m.hub.Drop(m.config.Listener)
	// The clients' last words, and the news that they have gone, are still to be delivered.
	for end := m.now + lingerTime; len(m.tenants) > 1 && m.device.Err() == nil && m.now < end; {
		if m.sweepAt = 0; !m.step() {
			m.device.Sleep(time.Millisecond)
		}
	}
	m.hub.Close()
	m.waking.Lock()
	defer m.waking.Unlock()
	if m.device.Device != nil {
		err = m.device.Close()
	}
	m.device = Device{}
	return err
}
