package xdpdev

// maxJobs bounds the jobs that wait for a worker, and the results that wait for the data path.
const maxJobs = 256

// A job runs on the worker's goroutine, and may block. The function that it returns applies
// the result, and runs on the data path.
type job func() (apply func())

// A worker runs jobs in order on a goroutine of its own, which has no timer and so runs only
// when the data path has asked for something.
type worker struct {
	jobs    chan job // nil once stopped
	results chan func()
}

// start has the goroutine call wake after each job, so that a sleeping caller collects the result.
func (w *worker) start(wake func()) {
	w.jobs = make(chan job, maxJobs)
	w.results = make(chan func(), maxJobs)
	go func(jobs <-chan job) {
		defer close(w.results)
		for run := range jobs {
			w.results <- run()
			wake()
		}
	}(w.jobs)
}

// submit never waits. It reports false if the worker is too far behind, or has stopped.
func (w *worker) submit(j job) bool {
	select {
	case w.jobs <- j:
		return true
	default:
		return false
	}
}

// collect applies the results that are ready, and never waits.
func (w *worker) collect() {
	for range len(w.results) {
		apply := <-w.results
		apply()
	}
}

// stop waits for the jobs that were submitted, and applies their results.
func (w *worker) stop() {
	if w.jobs == nil {
		return
	}
	close(w.jobs)
	w.jobs = nil
	for apply := range w.results {
		apply()
	}
}

// hasRoom reports whether the next submit will succeed. Only the data path submits.
func (w *worker) hasRoom() bool { return len(w.jobs) < cap(w.jobs) }
