package apitest

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/pmi"
)

// A launcher serves PMI to ranks that all live in the test's process.
type launcher struct {
	t      *testing.T
	server *pmi.Server
	size   int
	fences atomic.Int32
	joined func(*xnic.Job) error // if set, what each rank does without waiting for the others
	served []func() error        // what became of each rank's connection
}

func newLauncher(t *testing.T, size int) *launcher {
	l := &launcher{t: t, size: size, served: make([]func() error, size)}
	l.server = pmi.NewServer(pmi.ServerConfig{Name: "test", Size: size, LocalRanks: size, Fence: func(puts []pmi.Pair) {
		l.fences.Add(1)
		l.server.Release(puts)
	}})
	t.Cleanup(l.server.Close)
	return l
}

// join has every rank join, with the configuration that it is given, on the thread that enter picks.
func (l *launcher) join(config func(rank int) xnic.Config, enter func(rank int, join func() error) error) ([]*xnic.Job, []error) {
	jobs, errs, ctx := make([]*xnic.Job, l.size), make([]error, l.size), after(l.t, patience)
	var ranks sync.WaitGroup
	for rank := range l.size {
		near, far := net.Pipe()
		l.served[rank] = inBackground(func() error { return l.server.Serve(rank, far) })
		ranks.Go(func() {
			errs[rank] = enter(rank, func() error {
				client, err := pmi.NewClient(ctx, near, rank, l.size)
				if err == nil {
					var job any
					job, err = hooks.Join(ctx, config(rank), client)
					jobs[rank] = job.(*xnic.Job)
				}
				if err == nil && l.joined != nil {
					err = l.joined(jobs[rank])
				}
				return err
			})
		})
	}
	ranks.Wait()
	for _, job := range jobs {
		if job != nil {
			l.t.Cleanup(func() { job.Endpoint.Close() })
		}
	}
	return jobs, errs
}

func here(_ int, join func() error) error { return join() }

func same(config xnic.Config) func(int) xnic.Config { return func(int) xnic.Config { return config } }

// newJob returns the ranks of a job on this host.
func newJob(t *testing.T, size int, config xnic.Config) []*xnic.Job {
	t.Helper()
	jobs, errs := newLauncher(t, size).join(same(config), here)
	check(t, errors.Join(errs...))
	return jobs
}

// onEach runs f for all ranks at once, and ends the test if any fails.
func onEach(t *testing.T, jobs []*xnic.Job, f func(*xnic.Job) error) {
	t.Helper()
	check(t, errors.Join(tryEach(jobs, f)...))
}

func tryEach(jobs []*xnic.Job, f func(*xnic.Job) error) []error {
	errs := make([]error, len(jobs))
	var ranks sync.WaitGroup
	for i, job := range jobs {
		ranks.Go(func() { errs[i] = f(job) })
	}
	ranks.Wait()
	return errs
}
