package manager

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/shm"
)

const (
	// enrolTime is how long a connection may take to make its requests.
	enrolTime = 30 * time.Second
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
	c := &client{manager: m, user: u, pid: int(peer.Pid), socket: socket, since: m.now}
	if m.hub.Watch(socket, c.hearRequest) != nil {
		return false
	}
	m.clients.PushBack(&c.node, c)
	if u.clients++; u.clients > m.limits.clients {
		c.refuse(fmt.Errorf("user %d has %d clients already, which is the limit", u.uid, m.limits.clients))
	}
	return true
}

func (c *client) hearRequest() {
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

// readEnrolment returns it with the port that the client is to have.
func (m *Manager) readEnrolment(text []byte) (e node.Enrolment, err error) {
	bare := m.device.Ports != nil
	if json.Unmarshal(text, &e) != nil || len(e.Key) != len(key{}) || !bare && (e.Port == 0 || e.Port == m.device.Info().Addr.Port()) {
		return e, errors.New("the request is malformed")
	}
	if bare {
		e.Port, err = m.pickPort(e.Port)
	}
	return e, err
}

func (c *client) enrol(text []byte) error {
	m := c.manager
	e, err := m.readEnrolment(text)
	if err != nil {
		return err
	}
	// What clients have sent outlives them, so a succession of them could pile it up.
	if c.user.bytes > m.limits.bytes {
		return fmt.Errorf("user %d has %d MiB waiting for the network, which is the limit; try again later", c.user.uid, m.limits.bytes>>20)
	}
	s, err := c.findTenant(&e)
	if err != nil {
		return err
	}
	if old := s.clients[e.Port]; old != nil {
		if old.out.Conn.Settle(); s.clients[e.Port] != nil {
			return fmt.Errorf("another client with this key has the port %d", e.Port)
		}
	}
	memory, err := shm.NewMemory()
	if err != nil {
		return err
	}
	defer unix.Close(memory)
	if c.out.Conn, err = m.hub.NewConn(c.socket, memory, shm.Creator, c); err != nil {
		return err
	}
	c.tenant, c.port, c.relays, s.clients[e.Port] = s, e.Port, relays{}, c
	c.peerTimeout = e.PeerTimeout
	c.dialTimeout = cmp.Or(e.DialTimeout, e.PeerTimeout)
	if m.device.Ports != nil {
		if err := c.openPort(); err != nil {
			return err
		}
	}
	m.config.Logger.Debug("a client has come", "pid", c.pid, "uid", c.user.uid, "port", c.port)
	return c.answer(node.Answer{Port: c.port}, memory)
}

func (c *client) findTenant(e *node.Enrolment) (*tenant, error) {
	m := c.manager
	i := slices.IndexFunc(m.tenants, func(s *tenant) bool { return s.key.is(e.Key) })
	switch {
	case i >= 0 && m.tenants[i].trusted != e.Trusted:
		return nil, errors.New("it has this key in use with the other Protection; set the same in all clients")
	case i >= 0:
		return m.tenants[i], nil
	case c.user.keys == m.limits.keys:
		return nil, fmt.Errorf("user %d has %d keys in use, which is the limit", c.user.uid, m.limits.keys)
	}
	s, err := m.addTenant(key(e.Key), e.Trusted)
	if err == nil {
		s.founder, s.refuser = c.user, client{manager: m, user: c.user}
		c.user.keys++
	}
	return s, err
}

func (c *client) answer(answer node.Answer, memory int) error {
	if dev := c.manager.device; dev.Device != nil {
		answer.Addr, answer.XDP, answer.Device = dev.Info().Addr, dev.XDP, dev.Description
		answer.Bare, answer.MaxPayload = dev.Ports != nil, uint16(dev.Info().MaxPayload)
	}
	text, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return shm.Send(c.socket, text, memory)
}

func (c *client) refuse(why error) {
	_ = c.answer(node.Answer{Refusal: why.Error(), InUse: errors.Is(why, unix.EADDRINUSE)}, -1) // it may have gone
	c.manager.stats.Refused++
	c.remove()
}

// sweep lets go of what has been idle.
func (m *Manager) sweep() {
	m.sweepAt = m.now + sweepInterval
	if m.acceptPaused {
		m.acceptPaused = false
		m.hub.Ignore(m.config.Listener, false)
	}
	for c := m.clients.Front(); c != nil; {
		next := c.node.Next()
		if c.out.Trim(); c.tenant == nil && m.now-c.since > enrolTime {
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
