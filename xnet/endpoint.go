package xnet

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/address"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto"
	"github.com/xnic-net/xnic/proto/socket"
)

// idleLife is how long an endpoint that was opened for dials outlives its last connection, so that the next dial finds its peers known.
const idleLife = time.Minute

// An endpoint is an xnic.Endpoint with a count of its listeners, connections and dials.
type endpoint struct {
	*xnic.Endpoint
	driver  *progress.Driver
	addr    netip.AddrPort
	shared  bool        // its address is
	retired atomic.Bool // it has stopped accepting, and is kept only for its connections
	owner   *endpoints  // nil if the program closes it
	// users rises from zero only with the owner's lock held.
	users atomic.Int64
	idle  *time.Timer // closes it; nil for a listener's, whose port must come free at once
}

func newEndpoint(ep *xnic.Endpoint, owner *endpoints) *endpoint {
	addr, _ := netip.ParseAddrPort(ep.Addr()) // The endpoint has formatted it.
	return &endpoint{Endpoint: ep, driver: hooks.Driver(ep), addr: addr, shared: ep.Info().OwnAddr != "", owner: owner}
}

// release gives up a reference. The driver's lock is not held.
func (e *endpoint) release() {
	switch {
	case e.owner == nil || e.users.Add(-1) > 0:
	case e.idle == nil:
		e.owner.closeIfUnused(e)
	default:
		e.idle.Reset(idleLife)
	}
}

func (e *endpoint) dial(ctx context.Context, to []netip.AddrPort) (*Conn, error) {
	to, err := address.Reachable(e.addr, to)
	if err != nil {
		return nil, err
	}
	e.driver.Lock()
	defer e.driver.Unlock()
	conn, again, err := e.dialOnce(ctx, to)
	for tries := 1; again && tries < proto.MaxDials; tries++ {
		conn, again, err = e.dialOnce(ctx, to)
	}
	return conn, err
}

func (e *endpoint) dialOnce(ctx context.Context, to []netip.AddrPort) (_ *Conn, again bool, _ error) {
	stack := e.driver.Stack()
	if err := stack.Messages.Err(); err != nil {
		return nil, false, err
	}
	peer, added := stack.PeerAmong(to)
	dial := stack.Sockets.Dial(peer)
	if !dial.Done() {
		w := e.driver.NewWaiter(ctx, progress.Never)
		dial.Waiter = w
		e.driver.Block(w)
	}
	s, err := dial.End()
	e.driver.Push()
	if s == nil {
		// On a shared address, another endpoint may still listen.
		again = proto.DialAgain(added, err) || errors.Is(err, socket.ErrRefused) && stack.Redirect(peer)
		return nil, again, cmp.Or(err, ctx.Err())
	}
	return newConn(e, s), false, nil
}

// endpoints opens a Network's endpoints, and closes them.
type endpoints struct {
	config xnic.Config

	mu   sync.Mutex
	open []*endpoint
	keys [][]byte // from SetKeys; they take the place of config's
}

// forListener returns references to the endpoints on one of some addresses. One that
// has had a listener may still be open for that listener's connections.
func (t *endpoints) forListener(addrs []netip.AddrPort, cores int) ([]*endpoint, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.find(func(e *endpoint) bool { return !e.shared && slices.Contains(addrs, e.addr) }); e != nil {
		return []*endpoint{e}, nil
	}
	var first error
	for _, addr := range addrs {
		config := t.config
		config.Addr = addr.String()
		if config.Interface != "" && addr.Addr().IsUnspecified() {
			config.Addr = (&net.TCPAddr{Port: int(addr.Port())}).String()
		}
		opened, err := xnic.OpenCores(t.withKeys(config), cores)
		var added []*endpoint
		for _, ep := range opened {
			added = append(added, t.add(ep))
		}
		if err == nil || errors.Is(err, syscall.EADDRINUSE) {
			return added, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// forDial returns a reference to an endpoint that can reach an address.
func (t *endpoints) forDial(to netip.AddrPort) (*endpoint, error) {
	config := t.config
	fits := func(e *endpoint) bool { return e.idle != nil || isConfigured(e.addr, config.Addr, to) }
	if config.Addr == "" && config.Interface == "" {
		source, err := sourceFor(to)
		if err != nil {
			return nil, err
		}
		config.Addr = netip.AddrPortFrom(source, 0).String()
		fits = func(e *endpoint) bool { return e.addr.Addr() == source }
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.find(fits); e != nil {
		return e, nil
	}
	config.ReusePort = false
	ep, err := xnic.Open(t.withKeys(config))
	if err != nil {
		return nil, err
	}
	e := t.add(ep)
	e.idle = time.AfterFunc(idleLife, func() { t.closeIfUnused(e) })
	return e, nil
}

// isConfigured reports whether a listener's address is one from which Config.Addr has dials come. If that
// is empty, Config.Interface decides, and every listener is on that interface.
func isConfigured(listener netip.AddrPort, configured string, to netip.AddrPort) bool {
	if configured == "" {
		return listener.Addr().Is4() == to.Addr().Is4()
	}
	want, err := netip.ParseAddrPort(configured)
	return err == nil && want.Addr() == listener.Addr() && (want.Port() == 0 || want.Port() == listener.Port())
}

// sourceFor returns the address from which this host reaches another. Connecting a UDP socket sends nothing.
func sourceFor(to netip.AddrPort) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}, errors.Unwrap(err)
	}
	source := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	return source, conn.Close()
}

// find returns a reference to an open endpoint that fits, or nil. It passes over those whose device has failed.
func (t *endpoints) find(fits func(*endpoint) bool) *endpoint {
	for _, e := range t.open {
		if fits(e) && !e.retired.Load() && e.works() {
			e.users.Add(1)
			return e
		}
	}
	return nil
}

func (e *endpoint) works() bool {
	e.driver.Lock()
	defer e.driver.Unlock()
	return e.driver.Stack().Messages.Err() == nil
}

func (t *endpoints) add(ep *xnic.Endpoint) *endpoint {
	e := newEndpoint(ep, t)
	e.users.Add(1)
	t.open = append(t.open, e)
	return e
}

// closeIfUnused keeps the lock while it closes, so that a Listen on the same address waits for that.
func (t *endpoints) closeIfUnused(e *endpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.users.Load() == 0 {
		t.open = slices.DeleteFunc(t.open, func(other *endpoint) bool { return other == e })
		_ = e.Close() // Each connection has reported on its own bytes.
	}
}
