// Package manager is the node manager: it owns a host's device and runs the link
// protocol for clients that may have no privileges, and that it does not trust.
//
// It only relays. The frames of a stream go from a client's shared memory to the one
// trunk that its key has with the far host, and back. Windows, acknowledgements
// and messages are the endpoints' own business, so the manager parses no record.
package manager

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	sweepInterval = 100 * time.Millisecond
	lingerTime    = 500 * time.Millisecond
)

var errStopped = errors.New("the node manager has stopped")

// A Device is what a manager sends through.
type Device struct {
	device.Device
	XDP         bool
	DSCP        packet.DSCP
	Description string
	// Ports is nil unless the device is bare: no kernel is behind its address.
	Ports device.Ports
}

// Config describes a manager.
type Config struct {
	// Listener is a descriptor from shm.Listen, which the manager takes over.
	Listener int
	// SharedListener says that another process, such as systemd, holds that socket for the next manager.
	SharedListener bool
	// Addr is the address to serve. If it is not valid, the first client's counts.
	Addr netip.Addr
	// Open opens the device, once.
	Open   func(netip.Addr) (Device, error)
	Logger *slog.Logger
	// Spin is as in progress.Config.
	Spin time.Duration
	// Report, if set, is called on the manager's goroutine ten times a second.
	Report func(*Manager)
}

// A Manager serves one address. Only Run's goroutine may touch it.
type Manager struct {
	config Config
	limits limits
	device Device        // zero until it is opened
	loop   progress.Loop // likewise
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
	inbound pool.Pool[inboundBlock]
	framer  stream.Framer

	dialAt, sweepAt time.Duration
	overLimit       bool // a user may be over its limit of bytes
	acceptPaused    bool // the listener is not watched, for lack of descriptors
}

// New returns a manager that is ready for clients.
func New(config Config) (m *Manager, err error) {
	m = &Manager{
		config: config,
		limits: defaultLimits,
		epoch:  time.Now(),
		users:  map[uint32]*user{},
		ports:  map[uint16]*clientPort{},
	}
	m.hub, err = shm.NewHub()
	if err != nil {
		unix.Close(config.Listener)
		return nil, err
	}
	// A client that shares our core takes it as soon as it wakes, so it is woken only when a step is done.
	m.hub.HoldDoorbells = true
	// The last close of a descriptor that a client has passed could block. Linux 6.16 lets us refuse them.
	_ = unix.SetsockoptInt(config.Listener, unix.SOL_SOCKET, unix.SO_PASSRIGHTS, 0)
	err = m.hub.Watch(config.Listener, m.accept)
	if err == nil && config.Addr.IsValid() {
		err = m.openDevice(config.Addr)
		if err != nil {
			m.dropListener()
		}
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
	m.device = dev
	// The default tenant has a key that nobody holds. It answers the packets that no other tenant claims.
	_, err = m.addTenant(randomKey(), false)
	if err == nil {
		err = dev.Watch(m.hub.FD())
	}
	if err != nil {
		m.device = Device{}
		m.tenants = nil
		return errors.Join(err, dev.Close())
	}
	if dev.Ports != nil {
		dev.Ports.Share(m.receiveOnPort)
	}
	m.loop.Init(m, progress.Config{Device: dev.Device, Hub: m.hub, Epoch: m.epoch, Spin: m.config.Spin})
	m.config.Logger.Info("serving", "device", dev.Description)
	return nil
}

// Run serves until ctx ends or the device fails, and then releases everything.
func (m *Manager) Run(ctx context.Context) (err error) {
	for ctx.Err() == nil && m.device.Device == nil { // The first client's inquiry opens the device.
		sockets := []unix.PollFd{{Fd: int32(m.hub.FD()), Events: unix.POLLIN}}
		_, _ = unix.Poll(sockets, int(sweepInterval.Milliseconds()))
		m.hub.Disarm()
		m.step()
	}
	if m.device.Device != nil {
		err = m.loop.Serve(ctx)
	}
	return errors.Join(err, m.close())
}

// Deadline implements progress.Task.
func (m *Manager) Deadline() time.Duration {
	deadline := m.sweepAt
	if m.dialers.Len() > 0 {
		deadline = min(deadline, max(m.dialAt, m.now+progress.RetryDelay))
	}
	for _, t := range m.tenants {
		deadline = min(deadline, t.link.Deadline())
	}
	return deadline
}

// Pending implements progress.Task.
func (m *Manager) Pending() bool {
	return slices.ContainsFunc(m.tenants, func(t *tenant) bool { return t.link.Pending() })
}

// step is a Step outside the loop.
func (m *Manager) step() progress.Outcome { return m.Step(time.Since(m.epoch)) }

// Step implements progress.Task. It relays what has come from either side.
func (m *Manager) Step(now time.Duration) progress.Outcome {
	defer m.hub.RingDoorbells()
	m.now = now
	shared := m.hub.Poll(now)
	if now >= m.sweepAt {
		m.sweep()
	}
	if m.device.Device == nil {
		return progress.OutcomeOf(shared, false)
	}
	carried := m.carried()
	datagrams := m.device.Receive(now)
	if len(datagrams) > 0 {
		m.now = m.loop.Now() // See link.Station.MeasuresPaths.
	}
	for rest := datagrams; len(rest) > 0; {
		rest = rest[m.receive(rest):]
	}
	m.enforceByteLimit()
	if m.dialers.Len() > 0 && now >= m.dialAt {
		m.dialNext()
	}
	sent := m.transmit()
	m.loop.Flush()
	return progress.OutcomeOf(shared || m.carried() != carried, sent || len(datagrams) > 0)
}

func (m *Manager) carried() (packets uint64) {
	for _, t := range m.tenants {
		packets += t.link.Carried()
	}
	return packets
}

// Settle implements progress.Task.
func (m *Manager) Settle(now time.Duration) {
	m.now = now
	for _, t := range m.tenants {
		t.link.Settle(now)
	}
}

// transmit has the tenants that send take turns at being first, since the rest may
// find the device full.
func (m *Manager) transmit() (sent bool) {
	first := m.turn
	for i := range m.tenants {
		at := (first + i) % len(m.tenants)
		transmitted := m.tenants[at].transmit()
		if transmitted && !sent {
			m.turn = at + 1
			sent = true
		}
	}
	return sent
}

// receive gives the first datagram to the tenant that it is for, with those behind it that are for
// the same, and returns their number. If the tenant is not known, all get the datagram.
func (m *Manager) receive(datagrams []device.Datagram) (taken int) {
	for _, t := range m.tenants {
		for taken < len(datagrams) && t.link.Claims(&datagrams[taken]) {
			taken++
		}
		if taken > 0 {
			t.link.Receive(m.now, datagrams[:taken])
			return taken
		}
	}
	for _, t := range m.tenants {
		t.link.Receive(m.now, datagrams[:1])
		if link.IsHello(&datagrams[0]) {
			break // one refusal will do
		}
	}
	return 1
}

// usesID keeps tenants from picking the same id, which would give one the other's packets.
func (m *Manager) usesID(id wire.ConnID) bool {
	return slices.ContainsFunc(m.tenants, func(t *tenant) bool { return t.link.UsesID(id) })
}

// removeClients reads their connections first, since a job's manager is stopped as soon as its ranks have exited.
func (m *Manager) removeClients() {
	for c := m.clients.Front(); c != nil; c = m.clients.Front() {
		if c.tenant != nil {
			c.out.Conn.Drain()
		}
		c.remove()
	}
}

func (m *Manager) dropListener() {
	if m.config.SharedListener {
		m.hub.DropShared(m.config.Listener)
	} else {
		m.hub.Drop(m.config.Listener)
	}
}

func (m *Manager) close() (err error) {
	m.removeClients()
	m.dropListener()
	// The clients' last frames, and those that close their streams, are still to be delivered.
	for end := m.now + lingerTime; len(m.tenants) > 1 && m.device.Err() == nil && m.now < end; {
		m.sweepAt = 0
		if m.step() == progress.Idle {
			m.device.Sleep(time.Millisecond)
		}
	}
	for _, t := range m.tenants {
		for trunk := range t.trunks.All() {
			trunk.Fail(errStopped) // which unmaps the slots that it still uses
		}
	}
	m.hub.Close()
	if m.device.Device != nil {
		err = m.device.Close()
	}
	m.device = Device{}
	return err
}
