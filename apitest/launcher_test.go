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
	t      *T
	server *pmi.Server
	size   int
	fences atomic.Int32
	joined func(*xnic.Job) error // if set, what each rank does without waiting for the others
	served []func() error        // what became of each rank's connection
}

func newLauncher(t *T, size int) *launcher {
	t.network = nil // each job has hosts of its own
	l := &launcher{t: t, size: size, served: make([]func() error, size)}
	l.server = pmi.NewServer(pmi.ServerConfig{Name: "test", Size: size, LocalRanks: size, Fence: func(puts []pmi.Pair) {
		l.fences.Add(1)
		l.server.Release(puts)
	}})
	t.Cleanup(l.server.Close)
	return l
}

// join has every rank join, at the site with its number and with the configuration that it is given.
func (l *launcher) join(config func(rank int) xnic.Config) ([]*xnic.Job, []error) {
	jobs := make([]*xnic.Job, l.size)
	errs := make([]error, l.size)
	ctx := after(l.t, waitLimit)
	var ranks sync.WaitGroup
	for rank := range l.size {
		s := l.t.site(rank)
		near, far := net.Pipe()
		l.t.Cleanup(func() { near.Close() })
		l.served[rank] = inBackground(func() error { return l.server.Serve(rank, far) })
		ranks.Go(func() {
			errs[rank] = s.host.Do(func() error {
				client, err := pmi.NewClient(ctx, near, rank, l.size)
				if err == nil {
					var job any
					job, err = hooks.Join(ctx, s.complete(config(rank)), client)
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
	for rank, job := range jobs {
		if job != nil {
			l.t.site(rank).adopt(l.t, job.Endpoint)
		}
	}
	return jobs, errs
}

// joinAlone joins with no launcher.
func joinAlone(t *T) (*xnic.Job, error) {
	s := t.site(0)
	var job *xnic.Job
	err := s.host.Do(func() (err error) {
		job, err = xnic.Join(after(t, waitLimit), s.complete(xnic.Config{}))
		return err
	})
	return job, err
}

func same(config xnic.Config) func(int) xnic.Config { return func(int) xnic.Config { return config } }

// newJob returns the ranks of a new job.
func newJob(t *T, size int, config xnic.Config) []*xnic.Job {
	t.Helper()
	jobs, errs := newLauncher(t, size).join(same(config))
	check(t, errors.Join(errs...))
	return jobs
}

// onEach runs f for all ranks at once, and ends the test if any fails.
func onEach(t testing.TB, jobs []*xnic.Job, f func(*xnic.Job) error) {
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
