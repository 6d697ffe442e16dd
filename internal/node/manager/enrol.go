package manager

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
)

const (
	// enrolTimeout is how long a connection may take to make its requests.
	enrolTimeout = 30 * time.Second
	// acceptBatch is few enough that a flood of connections delays no frame for long.
	acceptBatch = 4
)

func (m *Manager) accept() {
	for range acceptBatch {
		if !m.acceptOne() {
			return
		}
	}
}

func (m *Manager) acceptOne() (more bool) {
	socket, err := shm.Accept(m.config.Listener)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		m.acceptPaused = true
		m.hub.Ignore(m.config.Listener, true)
	}
	if err != nil {
		return false
	}
	peer, err := shm.Credentials(socket)
	if err != nil {
		unix.Close(socket)
		return true
	}
	u := m.users[peer.Uid]
	if u == nil {
		u = &user{uid: peer.Uid}
		m.users[peer.Uid] = u
	}
	c := &client{manager: m, user: u, pid: int(peer.Pid), socket: socket, connectedAt: m.now}
	if m.hub.Watch(socket, c.readRequest) != nil {
		return false
	}
	m.clients.PushBack(&c.node, c)
	u.clients++
	if u.clients > m.limits.clients {
		c.refuse(fmt.Errorf("user %d has %d clients already, which is the limit", u.uid, m.limits.clients))
	}
	return true
}

func (c *client) readRequest() {
	text, passed, err := shm.Receive(c.socket, make([]byte, node.MaxMessage))
	if passed >= 0 {
		go unix.Close(passed) // the last close of some files blocks
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		return
	case err != nil:
		c.remove()
		return
	case c.inquired:
		err = c.enrol(text)
	default:
		err = c.inquire(text)
	}
	if err != nil {
		c.refuse(err)
	}
}

func (c *client) inquire(text []byte) error {
	m := c.manager
	var q node.Inquiry
	if json.Unmarshal(text, &q) != nil || q.Version != node.Version || !q.Addr.IsValid() {
		return errors.New("it speaks another version; run the same release of xnic in both")
	}
	if m.device.Device == nil {
		if q.Addr.IsUnspecified() {
			return errors.New("it serves the address of its first client, so give one in Config.Addr")
		}
		if err := m.openDevice(q.Addr); err != nil {
			return err
		}
	}
	if own := m.device.Info().Addr.Addr(); q.Addr != own && !q.Addr.IsUnspecified() {
		return fmt.Errorf("it serves %v, not %v; use that address, or start another manager", own, q.Addr)
	}
	c.inquired = true
	return c.answer(node.Answer{}, -1)
}

func (c *client) enrol(text []byte) (err error) {
	m := c.manager
	var e node.Enrolment
	bare := m.device.Ports != nil
	wellFormed := json.Unmarshal(text, &e) == nil && len(e.Key) == len(key{})
	if !wellFormed || !bare && (e.Port == 0 || m.taken(e.Port)) {
		return errors.New("the request is malformed")
	}
	if bare && !c.sharesPort(&e) {
		e.Port, err = m.pickPort(e.Port)
		if err != nil {
			return err
		}
	}
	// Queued frames outlive their client, so a succession of clients could pile them up.
	if c.user.bytes > m.limits.bytes {
		return fmt.Errorf("user %d has %d MiB waiting for the network, which is the limit; try again later",
			c.user.uid, m.limits.bytes>>20)
	}
	t, err := c.findTenant(&e)
	if err != nil {
		return err
	}
	if old := t.clients[e.Port]; old != nil {
		old.out.Conn.CheckHangUp()
	}
	if t.clients[e.Port] != nil {
		return fmt.Errorf("another client with this key has the port %d", e.Port)
	}
	return c.start(t, &e)
}

// start gives the client its place in a tenant, and its shared memory.
func (c *client) start(t *tenant, e *node.Enrolment) error {
	memory, err := shm.NewMemoryWith(node.SlotBytes)
	if err != nil {
		return err
	}
	defer unix.Close(memory)
	c.slots.memory, err = node.MapSlots(memory)
	if err != nil {
		return err
	}
	c.out.Conn, err = c.manager.hub.NewConn(c.socket, memory, shm.Creator, c)
	if err != nil {
		c.slots.memory.Unmap()
		return err
	}
	c.slots.users = 1
	c.tenant = t
	c.port = e.Port
	c.relays = map[netip.AddrPort]*relay{}
	c.peerTimeout = e.PeerTimeout
	c.dialTimeout = cmp.Or(e.DialTimeout, e.PeerTimeout)
	t.clients[c.port] = c
	if c.manager.device.Ports != nil {
		if err := c.openPort(); err != nil {
			return err
		}
	}
	c.manager.config.Logger.Debug("a client has come", "pid", c.pid, "uid", c.user.uid, "port", c.port)
	return c.answer(node.Answer{Port: c.port}, memory)
}

func (c *client) findTenant(e *node.Enrolment) (*tenant, error) {
	m := c.manager
	i := slices.IndexFunc(m.tenants, func(t *tenant) bool { return subtle.ConstantTimeCompare(t.key[:], e.Key) == 1 })
	switch {
	case i >= 0 && m.tenants[i].trusted != e.Trusted:
		return nil, errors.New("it has this key in use with the other Protection; set the same in all clients")
	case i >= 0:
		return m.tenants[i], nil
	case c.user.keys == m.limits.keys:
		return nil, fmt.Errorf("user %d has %d keys in use, which is the limit", c.user.uid, m.limits.keys)
	}
	t, err := m.addTenant(key(e.Key), e.Trusted)
	if err == nil {
		t.owner = c.user
		t.refusals = client{manager: m, user: c.user}
		c.user.keys++
	}
	return t, err
}

func (c *client) answer(answer node.Answer, memory int) error {
	if dev := c.manager.device; dev.Device != nil {
		answer.Addr = dev.Info().Addr
		answer.XDP = dev.XDP
		answer.DSCP = dev.DSCP
		answer.Device = dev.Description
		answer.Bare = dev.Ports != nil
		answer.MaxPayload = uint16(dev.Info().MaxPayload)
	}
	text, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return shm.Send(c.socket, text, memory)
}

func (c *client) refuse(why error) {
	_ = c.answer(node.Answer{Refusal: why.Error(), InUse: errors.Is(why, unix.EADDRINUSE)}, -1) // the client may have gone
	c.manager.stats.Refused++
	c.remove()
}

// sweep releases the clients, tenants and memory that have been idle.
func (m *Manager) sweep() {
	m.sweepAt = m.now + sweepInterval
	if m.acceptPaused {
		m.acceptPaused = false
		m.hub.Ignore(m.config.Listener, false)
	}
	for c := m.clients.Front(); c != nil; {
		next := c.node.Next()
		c.out.Trim()
		if c.tenant == nil && m.now-c.connectedAt > enrolTimeout {
			c.remove()
		}
		c = next
	}
	m.tenants = slices.DeleteFunc(m.tenants, (*tenant).sweep)
	maps.DeleteFunc(m.users, func(_ uint32, u *user) bool { return *u == user{uid: u.uid} })
	if m.config.Report != nil {
		m.config.Report(m)
	}
}
