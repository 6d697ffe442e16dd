package bpf

import (
	"context"
	"fmt"
	"net"
	"time"
)

const (
	// Anybody can connect, so callers get few descriptors of ours, and not for long.
	maxCallers = 16
	proofTime  = time.Second
	// acceptPause follows a failure to accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
)

// A server hands the program to callers that prove their privilege.
type server struct {
	self     holder
	listener *net.UnixListener
	stop     context.CancelFunc
}

// offer starts the server.
func (p *Program) offer(ifindex int) error {
	self := newHolder(ifindex)
	listener, err := net.ListenUnix(network, &net.UnixAddr{Name: self.name()})
	if err != nil {
		return fmt.Errorf("bpf: offer the program to other processes: %w; allow this one AF_UNIX sockets", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	p.server = &server{self: self, listener: listener, stop: stop}
	go p.server.serve(ctx, p.handOver)
	return nil
}

func (s *server) close() error {
	s.stop()
	return s.listener.Close()
}

func (s *server) serve(ctx context.Context, handOver func(*net.UnixConn)) {
	callers := make(chan struct{}, maxCallers)
	for ctx.Err() == nil {
		conn, err := s.listener.AcceptUnix()
		if err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(acceptPause):
			}
			continue
		}
		callers <- struct{}{}
		go func() {
			s.answer(ctx, conn, handOver)
			<-callers
		}()
	}
}

func (s *server) answer(ctx context.Context, conn *net.UnixConn, handOver func(*net.UnixConn)) {
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, proofTime)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	got := receive(conn)
	defer got.discard()
	if proves(got, s.self) {
		handOver(conn)
	}
}

// handOver sends what adopt takes. If that fails, the caller asks again.
func (p *Program) handOver(conn *net.UnixConn) {
	p.closing.RLock()
	defer p.closing.RUnlock()
	link, open := p.link.(interface{ FD() int })
	if !open {
		return
	}
	fds := []int{link.FD(), p.objects.XnicSteer.FD()}
	for _, m := range p.maps() {
		fds = append(fds, (*m.field).FD())
	}
	_ = message{text: p.whyNotNative, fds: fds}.send(conn)
}
