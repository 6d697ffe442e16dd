package rendezvous

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/xnic-net/xnic/proto/msg"
)

const (
	// lingerTime is how long a server whose job could not form still tells newcomers why.
	// Processes that were started together would otherwise wait in vain for rank 0.
	lingerTime = 2 * time.Second
	// graceTime bounds the wait for a last message.
	graceTime = 2 * time.Second
	// maxReason, in characters, keeps the news of a failure within the eager limit.
	maxReason = 4000
)

var acknowledgement = encode(reply{})

// A server is rank 0's side of the rendezvous.
type server struct {
	endpoint Endpoint
	ctx      context.Context // ends when the server closes
	cancel   context.CancelFunc
	sends    sync.WaitGroup
	ended    chan struct{} // is closed when all ranks have said goodbye, or the job has failed

	mu        sync.Mutex
	roster    roster
	present   map[int]identity  // the ranks that have not said goodbye, by peer
	waiting   map[int]bool      // the peers that are in the barrier
	values    map[string][]byte // encoded as replies, since all ranks get the same large ones
	failure   []byte            // the reply that says why the job has failed, or nil
	lingerEnd time.Time
	closed    bool
}

// serve starts a server on local. Its errors call that address addr.
func serve(open Opener, local netip.AddrPort, addr string, owner identity) (*server, error) {
	s := newServer(addr, owner)
	endpoint, err := open(local, s.onGone)
	if err != nil {
		s.cancel()
		return nil, err
	}
	s.endpoint = endpoint
	go s.run()
	return s, nil
}

func newServer(addr string, owner identity) *server {
	s := &server{
		ended:   make(chan struct{}),
		roster:  roster{addr: addr, owner: owner, members: map[int]identity{0: owner}},
		present: map[int]identity{},
		waiting: map[int]bool{},
		values:  map[string][]byte{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *server) run() {
	for {
		peer, data, err := s.endpoint.Receive(s.ctx, msg.AnyPeer)
		switch {
		case err == nil:
			s.handle(peer, data)
		case errors.Is(err, msg.ErrPeerLost), errors.Is(err, msg.ErrPeerClosed), errors.Is(err, msg.ErrAborted):
			// Only that message is lost.
		default:
			s.mu.Lock()
			s.fail(fmt.Sprintf("rank 0 cannot serve %s any more: %v", s.roster.addr, err))
			s.mu.Unlock()
			return
		}
	}
}

func (s *server) handle(peer int, data []byte) {
	var r request
	if json.Unmarshal(data, &r) != nil {
		return // Some other program has the key, and has dialed this port.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	who, present := s.present[peer]
	switch {
	case !present && r.Op == opHello:
		s.greet(peer, r.Who)
	case !present || s.failure != nil:
		// A rank has been told of the failure already.
	case r.Op == opBarrier:
		s.enterBarrier(peer, r.Puts)
	case r.Op == opGet:
		s.get(peer, r.Key)
	case r.Op == opBye:
		s.release(peer)
	case r.Op == opQuit:
		s.fail(r.Reason)
	case r.Op == opExpire && !s.roster.complete():
		s.fail(fmt.Sprintf("%s at %s, and %s has stopped waiting; check that each has started with the same %s and key file, "+
			"and can reach that UDP port; %s sets how long ranks wait",
			s.roster.missing(), s.roster.addr, who.rank(), addrVariable, TimeoutVariable))
	default:
		s.fail(who.rank() + " has stopped waiting for the others")
	}
}

func (s *server) greet(peer int, who identity) {
	if s.failure != nil && !s.roster.isOtherJob(who) {
		s.send(s.failure, peer)
		return
	}
	err := s.roster.admit(who)
	if err != nil {
		s.send(encode(reply{Err: err.Error(), OtherJob: s.roster.isOtherJob(who)}), peer)
		// Until the job has formed, nobody can tell which of two such processes belongs to it.
		if !s.roster.isOtherJob(who) && !s.roster.complete() {
			s.failAndLinger(err.Error())
		}
		return
	}
	s.present[peer] = who
	s.endpoint.Monitor(peer)
	if s.endpoint.Gone(peer) { // onGone may have come before its message.
		s.lose(who)
		return
	}
	s.enterBarrier(peer, nil)
}

func (s *server) enterBarrier(peer int, puts map[string][]byte) {
	for key, value := range puts {
		s.values[key] = encode(reply{Value: value})
	}
	s.waiting[peer] = true
	if len(s.waiting) < s.roster.owner.Size {
		return
	}
	s.send(acknowledgement, slices.Collect(maps.Keys(s.waiting))...)
	clear(s.waiting)
}

func (s *server) get(peer int, key string) {
	value, found := s.values[key]
	if !found {
		s.fail(fmt.Sprintf("no rank has put %q; every rank must run the same release of xnic", key))
		return
	}
	s.send(value, peer)
}

func (s *server) release(peer int) {
	delete(s.present, peer)
	s.send(acknowledgement, peer)
	if len(s.present) == 0 {
		s.end()
	}
}

func (s *server) onGone(peer int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if who, present := s.present[peer]; present {
		s.lose(who)
	}
}

func (s *server) lose(who identity) {
	s.failAndLinger(who.rank() + " has exited without Close, or cannot be reached any more")
}

func (s *server) failAndLinger(reason string) {
	if s.failure == nil && !s.roster.complete() {
		s.lingerEnd = time.Now().Add(lingerTime)
	}
	s.fail(reason)
}

// fail tells every rank that the job has failed, unless it has before.
func (s *server) fail(reason string) {
	if s.failure != nil {
		return
	}
	s.failure = encode(reply{Err: fmt.Sprintf("the job has failed: %.*s", maxReason, reason)})
	// Rank 0 comes last, since it may exit at once, and this server with it.
	byRank := func(a, b int) int { return s.present[b].Rank - s.present[a].Rank }
	s.send(s.failure, slices.SortedFunc(maps.Keys(s.present), byRank)...)
	s.end()
}

func (s *server) end() {
	select {
	case <-s.ended:
	default:
		close(s.ended)
	}
}

// send does not wait, so that a rank that is stopped holds up no other. It serves the peers in order,
// so a reply to several must be short enough to be sent eagerly.
func (s *server) send(data []byte, peers ...int) {
	if s.closed {
		return
	}
	s.sends.Go(func() {
		for _, peer := range peers {
			_ = s.endpoint.Send(s.ctx, peer, data) // onGone reports a peer that has gone.
		}
	})
}

// close delivers the last replies, and frees the address. The end of ctx cuts the lingering short.
func (s *server) close(ctx context.Context) {
	s.mu.Lock()
	linger := time.Until(s.lingerEnd)
	s.mu.Unlock()
	sleep(ctx, linger)

	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	timer := time.AfterFunc(graceTime, s.cancel)
	defer timer.Stop()
	s.sends.Wait()
	s.cancel()
	_ = s.endpoint.Close() // A rank that misses the last reply sees the connection end.
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
