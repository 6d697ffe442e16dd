package xnic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/xnic-net/xnic/internal/bootstrap"
	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/internal/rendezvous"
	"github.com/xnic-net/xnic/internal/secret"
	"github.com/xnic-net/xnic/proto/msg"
)

// maxRendezvousMessage is far above what the largest job needs. It bounds what a stray peer can make a rank allocate.
const maxRendezvousMessage = 1 << 30

// joinWithoutPMI joins the job that the environment describes, which may be of this process alone.
func joinWithoutPMI(ctx context.Context, config Config, getenv func(string) string) (*Job, error) {
	place, err := rendezvous.Locate(getenv)
	if err != nil {
		return nil, secret.Hide(joinError(fmt.Errorf("%.0w%w", ErrInvalid, err)))
	}
	if place.Size == 1 {
		return join(ctx, config, bootstrap.Alone())
	}
	config.InJob = config.InJob || place.Supervised
	session, err := meet(ctx, &config, place, getenv)
	if err != nil {
		return nil, secret.Hide(joinError(err))
	}
	job, err := join(ctx, config, session)
	switch _, agreed := errors.AsType[bootstrap.Failure](err); {
	case agreed:
		session.Leave(ctx) // Rank 0 stays until all have read the reason.
	case err != nil:
		session.Quit(ctx, fmt.Sprintf("rank %d cannot join: %v", place.Rank, err))
	default:
		job.session = session
		session.Watch(func(cause error) { job.fail(fmt.Errorf("%.0w%w", ErrPeerLost, cause)) })
	}
	return job, err
}

// meet takes only the key and the time-outs from the job's configuration. If any other setting is
// wrong the ranks still meet, and all of them learn of it.
func meet(ctx context.Context, job *Config, place rendezvous.Place, getenv func(string) string) (*rendezvous.Session, error) {
	config := Config{
		Key:            job.Key,
		InJob:          job.InJob,
		PeerTimeout:    job.PeerTimeout,
		Device:         DeviceUDP, // It leaves the NIC's queues to the ranks' own endpoints.
		Protection:     Sealed,
		Spin:           -1,
		MaxPeers:       place.Size + defaultMaxPeers,
		MaxMessageSize: maxRendezvousMessage,
		MaxUnexpected:  msg.DefaultLimits().Unexpected,
	}
	timeout, timeoutErr := joinTimeout(job, getenv)
	err := errors.Join(timeoutErr, checkKey(config.Key), config.completeKey(), config.completeTimeouts())
	if errors.Is(err, ErrNoKey) {
		err = fmt.Errorf("%w; with no PMI connection, the %d ranks of this job need that key to meet", err, place.Size)
	}
	if err != nil {
		return nil, err
	}
	return rendezvous.Meet(ctx, place, timeout, func(addr netip.AddrPort, onGone func(int)) (rendezvous.Endpoint, error) {
		return openRendezvous(config, addr, onGone)
	})
}

// joinTimeout returns how long the user lets a rank wait for the others, or zero.
func joinTimeout(job *Config, getenv func(string) string) (time.Duration, error) {
	own, err := parseTimeout(rendezvous.TimeoutVariable, getenv(rendezvous.TimeoutVariable))
	general, _ := parseTimeout(peerTimeoutVariable, os.Getenv(peerTimeoutVariable)) // completeTimeouts reports its error.
	return cmp.Or(own, job.PeerTimeout, general), err
}

// A rendezvousEndpoint is an Endpoint whose messages have no tag, and any length.
type rendezvousEndpoint struct{ *Endpoint }

func openRendezvous(config Config, addr netip.AddrPort, onGone func(peer int)) (rendezvous.Endpoint, error) {
	config.OnPeer = func(event PeerEvent) {
		if event.Err != nil && onGone != nil {
			onGone(event.Peer)
		}
	}
	resources, err := openHost(&config, []netip.AddrPort{addr}, host.NoRank)
	if err != nil {
		return nil, err
	}
	e, err := newEndpoint(&config, resources)
	return rendezvousEndpoint{e}, err
}

func (e rendezvousEndpoint) Send(ctx context.Context, peer int, data []byte) error {
	return e.Endpoint.Send(ctx, peer, 0, data)
}

// Monitor waits for a tag that is never sent, since an endpoint pings a peer more often while it waits for it.
func (e rendezvousEndpoint) Monitor(peer int) { e.StartProbe(Match{Peer: peer, Tag: 1}) }

func (e rendezvousEndpoint) Receive(ctx context.Context, peer int) (from int, data []byte, err error) {
	probe := e.StartProbe(Match{Peer: peer})
	status, err := probe.Wait(ctx)
	if err != nil {
		probe.Cancel()
		return peer, nil, err
	}
	data = make([]byte, status.Len)
	_, err = e.Recv(ctx, status.Peer, 0, data)
	return status.Peer, data, err
}
