package rendezvous

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
)

// A Session is one rank's connection to the server, and its bootstrap.Store.
//
// The owner uses the store, then may call Watch, and at last calls Leave or Quit. Those two may be
// called at the same time, and only the first has an effect.
type Session struct {
	self     identity
	addr     string
	endpoint Endpoint
	peer     int     // the server
	server   *server // nil unless this process runs it

	puts      map[string][]byte // since the last barrier
	failure   error             // the server's last word, or the loss of it
	stopWatch func()
	endOnce   sync.Once
}

// A refusal is an error that the server has sent.
type refusal struct {
	text     string
	otherJob bool
}

func (r refusal) Error() string { return r.text }

// Rank returns this process's rank.
func (s *Session) Rank() int { return s.self.Rank }

// Size returns the number of ranks.
func (s *Session) Size() int { return s.self.Size }

// PutBytes stores a value that all ranks can get after the next Barrier.
func (s *Session) PutBytes(_ context.Context, key string, value []byte) error {
	s.puts[key] = value
	return nil
}

// GetBytes returns a value that a rank has put before the last Barrier.
func (s *Session) GetBytes(ctx context.Context, key string) ([]byte, error) {
	return s.call(ctx, request{Op: opGet, Key: key})
}

// Barrier waits until every rank has called it.
func (s *Session) Barrier(ctx context.Context) error {
	_, err := s.call(ctx, request{Op: opBarrier, Puts: s.puts})
	clear(s.puts)
	return err
}

func (s *Session) call(ctx context.Context, r request) ([]byte, error) {
	if s.failure != nil {
		return nil, s.failure
	}
	// If the server has gone, it may have said why, so the receive gives the better error.
	err := s.endpoint.Send(ctx, s.peer, encode(r))
	if err != nil && !s.endpoint.Gone(s.peer) {
		return nil, err
	}
	return s.receive(ctx)
}

func (s *Session) receive(ctx context.Context) ([]byte, error) {
	_, data, err := s.endpoint.Receive(ctx, s.peer)
	var r reply
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		// The cause is not wrapped, since the number of its peer is no rank.
		s.failure = fmt.Errorf("the job has failed: rank 0, at %s, has exited without Close or cannot be reached any more", s.addr)
	case json.Unmarshal(data, &r) != nil:
		s.failure = fmt.Errorf("what answers at %s is no rank 0 of a job; set %s to a free port", s.addr, addrVariable)
	case r.Err != "":
		s.failure = refusal{text: r.Err, otherJob: r.OtherJob}
	}
	return r.Value, s.failure
}

// hello waits until all ranks have come. If ctx ends first, all learn which are missing.
func (s *Session) hello(ctx context.Context) error {
	_, err := s.call(ctx, request{Op: opHello, Who: s.self})
	if err == nil || s.failure != nil {
		return err
	}
	s.lastCall(request{Op: opExpire})
	if s.failure == nil {
		return fmt.Errorf("what listens at %s does not answer as rank 0 does: it is stopped, or another program: %w", s.addr, err)
	}
	return fmt.Errorf("%w: %w", s.failure, err)
}

// lastCall sends a request that fails the job, and waits briefly for the server to say so.
func (s *Session) lastCall(r request) {
	ctx, cancel := context.WithTimeout(context.Background(), graceTime)
	defer cancel()
	_, err := s.call(ctx, r)
	for err == nil { // That was the reply to a call which had been given up.
		_, err = s.receive(ctx)
	}
}

// Watch has onFailure called, on another goroutine, if the job fails before Leave or Quit.
func (s *Session) Watch(onFailure func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	s.stopWatch = func() {
		cancel()
		watcher.Wait()
	}
	watcher.Go(func() {
		_, err := s.receive(ctx)
		if err != nil && !errors.Is(err, context.Canceled) {
			onFailure(err)
		}
	})
}

// Leave ends the session without failing the job. At rank 0 it waits until all ranks have
// left, the job has failed or ctx has ended, and frees the address.
func (s *Session) Leave(ctx context.Context) {
	s.end(ctx, func() {
		_, err := s.call(ctx, request{Op: opBye})
		if err == nil && s.server != nil {
			select {
			case <-s.server.ended:
			case <-ctx.Done():
			}
		}
	})
}

// Quit ends the session, and fails the job for all ranks. The reason should name this rank.
func (s *Session) Quit(ctx context.Context, reason string) {
	s.end(ctx, func() { s.lastCall(request{Op: opQuit, Reason: reason}) })
}

func (s *Session) end(ctx context.Context, tell func()) {
	s.endOnce.Do(func() {
		if s.stopWatch != nil {
			s.stopWatch()
		}
		tell()
		_ = s.endpoint.Close() // The server has answered, or is beyond reach.
		if s.server != nil {
			s.server.close(ctx)
		}
	})
}
