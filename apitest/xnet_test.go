package apitest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

// A socketTest is an endpoint that listens, and one that dials.
type socketTest struct {
	*T
	client, server *end
	listener       net.Listener
}

func newSocketTest(t *T) *socketTest {
	t.Helper()
	s := &socketTest{T: t, client: open(t, xnic.Config{}), server: open(t, xnic.Config{})}
	s.listen()
	return s
}

func eachSocketTest(t *testing.T, test func(*socketTest)) {
	eachTransport(t, func(t *T) { test(newSocketTest(t)) })
}

func (s *socketTest) listen() {
	s.Helper()
	var err error
	s.listener, err = xnet.On(s.server.Endpoint).Listen("tcp", s.server.Addr())
	check(s, err)
}

func (s *socketTest) dial(ctx context.Context) (net.Conn, error) {
	return xnet.On(s.client.Endpoint).DialContext(ctx, "tcp", s.server.Addr())
}

// connect returns both ends of a connection, with deadlines that only a hang meets.
func (s *socketTest) connect() (dialed, accepted *xnet.Conn) {
	s.Helper()
	a, err := s.dial(s.client.ctx)
	check(s, err)
	b, err := s.listener.Accept()
	check(s, err)
	for _, c := range []net.Conn{a, b} {
		check(s, c.SetDeadline(time.Now().Add(waitLimit)))
	}
	return a.(*xnet.Conn), b.(*xnet.Conn)
}

func (s *socketTest) wantRest(c net.Conn, data []byte) {
	s.Helper()
	got, err := io.ReadAll(c)
	if err != nil || !bytes.Equal(got, data) {
		s.Fatalf("read %d bytes and %v, want %d others and the end", len(got), err, len(data))
	}
}

func (s *socketTest) wantNetError(err error, timeout bool, targets ...error) {
	s.Helper()
	var op *net.OpError
	if !errors.As(err, &op) || op.Timeout() != timeout {
		s.Fatalf("got %v, want a *net.OpError whose Timeout is %v", err, timeout)
	}
	wantError(s, err, targets...)
}

// fill writes until the window is full, and returns how much that took.
func (s *socketTest) fill(c net.Conn, data []byte) int {
	s.Helper()
	check(s, c.SetWriteDeadline(time.Now().Add(shortWait)))
	n, err := c.Write(data)
	s.wantNetError(err, true, os.ErrDeadlineExceeded)
	check(s, c.SetWriteDeadline(time.Now().Add(waitLimit)))
	return n
}

func TestConnPassesNettest(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		nettest.TestConn(s.T.T, func() (a, b net.Conn, stop func(), err error) {
			a, err = s.dial(context.Background())
			if err == nil {
				b, err = s.listener.Accept()
			}
			return a, b, func() { _, _ = a.Close(), b.Close() }, err
		})
	})
}

func TestSocketsCarryWritesOfAnySizeWhileDeadlinesMove(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		data := pattern(4 << 20)
		var wg sync.WaitGroup
		for seed := range uint64(4) {
			a, b := s.connect()
			step := func(random *rand.Rand, c net.Conn, left int) int {
				_ = c.SetDeadline(time.Now().Add(time.Duration(random.IntN(300)) * time.Microsecond))
				return min(left, 1+random.IntN(1<<random.IntN(21)))
			}
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 1))
				for rest := data; len(rest) > 0 && s.client.ctx.Err() == nil; {
					n, _ := a.Write(rest[:step(random, a, len(rest))])
					rest = rest[n:]
				}
				if err := a.Close(); err != nil {
					s.Error(err)
				}
			})
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 2))
				got := make([]byte, len(data)+1)
				n, err := 0, error(nil)
				for (err == nil || errors.Is(err, os.ErrDeadlineExceeded)) && s.client.ctx.Err() == nil {
					var more int
					more, err = b.Read(got[n:][:step(random, b, len(got)-n)])
					n += more
				}
				if err != io.EOF || !bytes.Equal(got[:n], data) { //nolint:errorlint // It must be that very error.
					s.Errorf("read %d bytes and %v", n, err)
				}
				_ = b.Close()
			})
		}
		wg.Wait()
		sent, received := s.client.Stats(), s.server.Stats()
		if sent.Messages.Attachments == 0 || sent.Sockets.Open+received.Sockets.Open+received.Sockets.BufferedBytes != 0 {
			s.Errorf("%d attachments; %+v and %+v", sent.Messages.Attachments, sent.Sockets, received.Sockets)
		}
	})
}

func TestAStalledSocketHoldsUpNoOther(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		data := pattern(8 << 20)
		stalled, unread := s.connect()
		written := s.fill(stalled, data)
		a, b := s.connect()
		go func() { _, _ = a.Write(data); _ = a.CloseWrite() }()
		s.wantRest(b, data)
		s.client.peer = s.client.connect(s.server.Addr())
		s.server.peer = s.server.connect(s.client.Addr())
		s.client.roundTrip()
		if held := s.server.Stats().Sockets.BufferedBytes; held != written || held > 256<<10 {
			s.Errorf("the receiver holds %d bytes, of %d written", held, written)
		}
		check(s, stalled.Close())
		s.wantRest(unread, data[:written])
	})
}

func TestADialToAKnownPeerWaitsForNothing(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		for range 100 {
			a, b := s.connect()
			check(s, errors.Join(a.Close(), b.Close()))
		}
		if got := s.client.Stats().Sockets; got.Knocks != 1 || got.Dialed != 100 {
			s.Errorf("got %+v", got)
		}
	})
}

func TestCloseWriteLeavesTheOtherDirectionOpen(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		a, b := s.connect()
		_, err := a.Write([]byte("question"))
		check(s, errors.Join(err, a.CloseWrite()))
		s.wantNetError(errorOf(a.Write([]byte("more"))), false, syscall.EPIPE)
		s.wantRest(b, []byte("question"))
		_, err = b.Write([]byte("answer"))
		check(s, errors.Join(err, b.Close()))
		s.wantRest(a, []byte("answer"))
		check(s, a.Close())
		s.wantNetError(a.Close(), false, net.ErrClosed)
		s.wantNetError(errorOf(a.Read(make([]byte, 1))), false, net.ErrClosed)
	})
}

func TestCloseDeliversBeforeTheEndpointEnds(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		a, b := s.connect()
		data := pattern(200_000)
		_, err := a.Write(data)
		check(s, errors.Join(err, a.Close(), s.client.Close()))
		s.wantRest(b, data)
		s.wantNetError(errorOf(b.Write(data)), false, syscall.EPIPE)
	})
}

func TestAPeersCloseEndsABlockedWrite(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		a, b := s.connect()
		data := pattern(8 << 20)
		s.fill(a, data)
		go func() { _ = b.Close() }()
		s.wantNetError(errorOf(a.Write(data)), false, syscall.EPIPE)
	})
}

func TestAnEndpointThatEndsResetsItsSockets(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		a, b := s.connect()
		_, err := b.Write([]byte("last"))
		check(s, err)
		_, err = io.ReadFull(a, make([]byte, 2))
		check(s, errors.Join(err, s.server.Close()))
		rest, err := io.ReadAll(a)
		s.wantNetError(err, false, syscall.ECONNRESET, xnic.ErrPeerClosed)
		if string(rest) != "st" {
			s.Errorf("the rest is %q", rest)
		}
		s.wantNetError(errorOf(b.Read(rest)), false, net.ErrClosed)
		s.wantNetError(errorOf(s.listener.Accept()), false, net.ErrClosed)
	})
}

func TestAClosedListenerRefusesAndKeepsItsConnections(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		a, b := s.connect()
		queued, err := s.dial(s.client.ctx)
		check(s, err)
		s.wantNetError(errorOf(xnet.On(s.server.Endpoint).Listen("tcp", "")), false, syscall.EADDRINUSE)
		check(s, s.listener.Close())
		s.wantNetError(errorOf(queued.Read(make([]byte, 1))), false, syscall.ECONNREFUSED)
		s.wantNetError(errorOf(s.dial(s.client.ctx)), false, syscall.ECONNREFUSED)
		s.wantNetError(errorOf(s.listener.Accept()), false, net.ErrClosed)
		_, err = a.Write([]byte("still"))
		check(s, errors.Join(err, a.Close()))
		s.wantRest(b, []byte("still"))
		s.listen()
		s.connect()
	})
}

func TestDialsWaitWhileTheAcceptQueueIsFull(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		const backlog = 1024
		for range backlog {
			check(s, errorOf(s.dial(s.client.ctx)))
		}
		s.wantNetError(errorOf(s.dial(after(s.T, shortWait))), true, context.DeadlineExceeded)
		check(s, errorOf(s.listener.Accept()))
		check(s, errorOf(s.dial(s.client.ctx)))
	})
}

func TestSocketsDoNotAllocate(t *testing.T) {
	eachSocketTest(t, func(s *socketTest) {
		if underRaceDetector() {
			s.Skip("sync.Pool drops buffers under the race detector")
		}
		a, b := s.connect()
		data := pattern(100_000)
		wantNoAllocation(s.T, func() error {
			var errs [4]error
			for i, size := range [...]int{64, len(data)} {
				_, errs[2*i] = a.Write(data[:size])
				_, errs[2*i+1] = io.ReadFull(b, data[:size])
			}
			return errors.Join(errs[:]...)
		})
	})
}
