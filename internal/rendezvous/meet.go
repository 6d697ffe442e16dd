package rendezvous

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/xnic-net/xnic/internal/address"
	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/bootstrap"
	"github.com/xnic-net/xnic/proto/link"
)

// TimeoutVariable sets how long a rank waits for the others.
const TimeoutVariable = "XNIC_JOIN_TIMEOUT"

const (
	defaultTimeout = time.Minute
	// kubernetesTimeout lets a pod be scheduled, and its image be pulled.
	kubernetesTimeout = 10 * time.Minute
	// dialTime bounds one attempt, so that a silent address leaves time for the host's others.
	dialTime = 3 * time.Second
)

// The longest pause is well below lingerTime, so a rank that is already trying learns why the job has failed.
var redial = backoff.Policy{First: 10 * time.Millisecond, Max: 500 * time.Millisecond}

// A meeting is one process's attempt to find the others.
type meeting struct {
	Place
	self identity
	open Opener
}

// Meet returns once all ranks have come to the rendezvous. It gives up after timeout, or
// a default if that is zero.
func Meet(ctx context.Context, place Place, timeout time.Duration, open Opener) (*Session, error) {
	if place.Kubernetes {
		timeout = cmp.Or(timeout, kubernetesTimeout)
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(timeout, defaultTimeout))
	defer cancel()
	self := identity{Rank: place.Rank, Size: place.Size, Job: place.Job, Host: bootstrap.HostName(), Process: os.Getpid()}
	self.Nonce = rand.Text()
	m := meeting{Place: place, self: self, open: open}
	if place.Rank == 0 {
		return m.lead(ctx)
	}
	return m.follow(ctx)
}

// follow keeps trying, since rank 0 may not have started yet, and its name may not resolve yet.
func (m *meeting) follow(ctx context.Context) (*Session, error) {
	var pause backoff.Delay
	var obstacle error
	for ctx.Err() == nil {
		for _, port := range m.Ports {
			s, reached, err := m.try(ctx, m.addr(port))
			switch {
			case err == nil:
				return s, nil
			case isOtherJob(err) && len(m.Ports) > 1:
				obstacle = err // Our own rank 0 then takes another port.
			case reached:
				return nil, err
			case obstacle == nil || port == m.Ports[0] && ctx.Err() == nil && !isOtherJob(obstacle):
				obstacle = err
			}
		}
		sleep(ctx, pause.Next(redial))
	}
	if obstacle == nil {
		return nil, ctx.Err()
	}
	// The obstacle is not wrapped, since it is not why the rank has given up.
	return nil, fmt.Errorf("rank 0 of %d is missing at %s (%s); check that it has started there, and has not failed or finished "+
		"without this rank %d; %s sets how long ranks wait: %w",
		m.Size, m.addr(m.Ports[0]), obstacle.Error(), m.Rank, TimeoutVariable, ctx.Err())
}

func isOtherJob(err error) bool {
	r, _ := errors.AsType[refusal](err)
	return r.otherJob || errors.Is(err, link.ErrWrongKey)
}

// try joins the server at addr. It reports whether something has answered there.
func (m *meeting) try(ctx context.Context, addr string) (s *Session, reached bool, err error) {
	resolved, err := address.Resolve(ctx, addr)
	for _, to := range resolved {
		s, err = m.dial(ctx, to, addr)
		if errors.Is(err, link.ErrWrongKey) {
			return nil, true, fmt.Errorf("rank %d has another key than what listens at %s: give all ranks the same key file or, "+
				"if these are two jobs, each job its own %s: %w", m.Rank, addr, addrVariable, link.ErrWrongKey)
		}
		if err != nil {
			continue
		}
		if err := s.hello(ctx); err != nil {
			_ = s.endpoint.Close() // The server has refused us, or is beyond reach.
			return nil, true, err
		}
		return s, true, nil
	}
	return nil, false, err
}

// dial connects to one of the addresses that addr stands for.
func (m *meeting) dial(ctx context.Context, to netip.AddrPort, addr string) (*Session, error) {
	local := wildcardFor(to.Addr())
	if to.Addr().IsLoopback() {
		local = to.Addr()
	}
	endpoint, err := m.open(netip.AddrPortFrom(local, 0), nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	peer, err := endpoint.Connect(ctx, to.String())
	if err != nil {
		_ = endpoint.Close() // It has sent no message.
		return nil, err
	}
	return &Session{self: m.self, addr: addr, endpoint: endpoint, peer: peer, puts: map[string][]byte{}}, nil
}

func wildcardFor(ip netip.Addr) netip.Addr {
	if ip.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}
