package bench

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/xnic-net/xnic"
)

// A crowd is one process whose endpoints answer a greeting, and are otherwise idle. It
// is there for all variants of a study, so that its own use of a CPU is in them all.
const crowd Contender = "crowd"

const (
	firstCrowdPort = 10_000
	mostIdlePeers  = 10_000
)

func (b burden) idlePeer(i int) string {
	return netip.AddrPortFrom(b.Crowd, uint16(firstCrowdPort+i)).String()
}

// gatherCrowd starts a crowd on the server's host. It lasts until disperse is called.
func (s *study) gatherCrowd(ctx context.Context, peers int) (disperse func() error, err error) {
	ctx, stop := context.WithCancel(ctx)
	j := job{Config: s.config, Contender: crowd, Key: s.key, Burden: burden{Crowd: s.Hosts[1].Addr, Peers: peers}}
	listening, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		err := labSeat(s.Hosts[1], s.conditions.CPUs...).work(ctx, s.worker, j, func(result) { close(listening) })
		if err != nil && ctx.Err() == nil {
			ended <- fmt.Errorf("the idle peers: %w", err)
		}
		close(ended)
	}()
	select {
	case <-listening:
		return func() error { stop(); return <-ended }, nil
	case err := <-ended:
		stop()
		return nil, cmp.Or(err, ctx.Err())
	}
}

// standBy is the body of a crowd.
func (w *worker) standBy(ctx context.Context) error {
	failed := make(chan error, w.Burden.Peers)
	for i := range w.Burden.Peers {
		e, err := xnic.Open(xnic.Config{Addr: w.Burden.idlePeer(i), Key: w.Key, Device: xnic.DeviceUDP, Protection: w.Protection, Spin: -1})
		if err != nil {
			return err
		}
		go func() {
			for {
				if _, err := admit(ctx, e); err != nil {
					failed <- err
					return
				}
			}
		}()
	}
	w.announce(w.Addr)
	return <-failed
}

// meet exchanges a message with each idle peer.
func (b burden) meet(ctx context.Context, e *xnic.Endpoint) error {
	for i := range b.Peers {
		if _, err := greet(ctx, e, b.idlePeer(i)); err != nil {
			return err
		}
	}
	return nil
}
