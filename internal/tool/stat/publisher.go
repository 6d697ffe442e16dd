package stat

import (
	"context"
	"net"
	"os"
	"sync"

	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/statsock"
)

// A Publisher shows a node manager to xnic stat and to Prometheus. Only the manager's
// goroutine may read its counters, so each question waits for the next Report.
type Publisher struct {
	questions chan chan Manager
}

// NewPublisher returns a publisher, whose Report the manager must call.
func NewPublisher() *Publisher { return &Publisher{questions: make(chan chan Manager)} }

// Report is for manager.Config. While nobody asks it does nothing.
func (p *Publisher) Report(m *manager.Manager) {
	var report *Manager
	for {
		select {
		case answer := <-p.questions:
			if report == nil {
				_, description := m.Describe()
				report = &Manager{Device: description, Stats: m.Stats(), RoundTrips: m.RoundTrips()}
			}
			answer <- *report
		default:
			return
		}
	}
}

// Start publishes a manager that is about to run, and serves metrics on the listener
// unless that is nil. Failures go to warn, since the manager works no worse for them.
func (p *Publisher) Start(m *manager.Manager, metrics net.Listener, warn func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	addr, _ := m.Describe()
	socket, err := statsock.Serve(statsock.Manager, statsock.NoRank, addr, 0, func() *Manager { return p.ask(ctx) })
	if err != nil {
		warn(err)
	}
	self := Entry{Role: statsock.Manager, PID: os.Getpid(), UID: uint32(os.Geteuid()), Rank: statsock.NoRank}
	for netns := range networks(false) {
		self.Netns = netns
	}
	if addr.IsValid() {
		self.Addr = addr.String()
	}
	entries := func() []Entry {
		e := self
		e.Manager = p.ask(ctx)
		if e.Manager == nil {
			e.Trouble = "it is ending"
		}
		return []Entry{e}
	}
	var serving sync.WaitGroup
	if metrics != nil {
		serving.Go(func() {
			if err := ServeMetrics(ctx, metrics, entries); err != nil {
				warn(err)
			}
		})
	}
	return func() {
		cancel()
		socket.Close()
		serving.Wait()
	}
}

func (p *Publisher) ask(ctx context.Context) *Manager {
	answer := make(chan Manager, 1)
	select {
	case p.questions <- answer:
		return new(<-answer)
	case <-ctx.Done():
		return nil
	}
}
