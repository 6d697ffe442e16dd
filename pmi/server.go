package pmi

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
)

// MaxStoreBytes bounds the values of a job that one Server holds. Each pair
// counts as its key, its value and 64 bytes.
const MaxStoreBytes = 256 << 20

// A Pair is one value that a rank put.
type Pair struct{ Key, Value string }

func (p Pair) cost() int { return len(p.Key) + len(p.Value) + 64 }

// ServerConfig describes a job, and the part of it that is on this host.
type ServerConfig struct {
	// Name is the job's name, the same on every host: at most 63 printable
	// ASCII characters without spaces or backslashes. The default is "job".
	Name string

	Size       int // ranks in the job
	LocalRanks int // ranks that this Server serves

	// Mapping is the node of each rank in the job. If it is nil, or too
	// irregular to fit in a value, MPICH compares host names instead.
	Mapping []int

	// Fence is called once for each barrier, when all local ranks have entered,
	// with what they put since the last one. The owner answers with Release,
	// from within Fence or later. If Fence is nil, the job has only this host.
	Fence func(puts []Pair)

	// Entered, if not nil, is called as each rank enters a barrier, and returns
	// before that barrier's Fence. Calls for different ranks may overlap.
	Entered func(rank int)

	// AppNum, if not nil, returns the index of a rank's program, in a job of several.
	AppNum func(rank int) int

	// Refused, if not nil, is called before a rank is told that its request is not
	// supported: spawn, publish_name, unpublish_name or lookup_name.
	Refused func(rank int, request string)

	// Finalizing, if not nil, is called before a rank's finalize is answered.
	Finalizing func(rank int)
}

// A Server answers the ranks of one host. As under Hydra and Slurm, a value
// becomes visible at the next barrier, even to its writer. The Server holds no
// lock while it calls a function of its config.
type Server struct {
	config  ServerConfig
	stopped context.Context // its cause is what Serve returns
	stop    context.CancelCauseFunc

	mu       sync.Mutex
	values   map[string]string
	pending  []Pair        // put since the last fence
	room     int           // MaxStoreBytes less the cost of values
	reserved int           // cost of the local puts since the last release
	entered  int           // ranks in the current barrier
	released chan struct{} // closed at the end of the current barrier
}

// NewServer returns a Server for one job. Serve reports a faulty config.
func NewServer(config ServerConfig) *Server {
	s := &Server{config: config, values: map[string]string{}, room: MaxStoreBytes, released: make(chan struct{})}
	s.stopped, s.stop = context.WithCancelCause(context.Background())
	if config.Name == "" {
		s.config.Name = "job"
	}
	if config.Fence == nil {
		s.config.Fence = s.Release
	}
	if config.AppNum == nil {
		s.config.AppNum = func(int) int { return 0 }
	}
	if config.Refused == nil {
		s.config.Refused = func(int, string) {}
	}
	if err := s.config.check(); err != nil {
		s.stop(err)
	}
	// MPICH 4.0 dies of an empty or truncated mapping, but not of an absent one.
	if text := formatMapping(withoutGaps(config.Mapping)); text != "" && len(text) < valueMax {
		s.values[mappingKey] = text
	}
	return s
}

func (c ServerConfig) check() error {
	switch {
	case !isWord(c.Name) || len(c.Name) >= nameMax:
		return fmt.Errorf("pmi: job name %q: use at most %d printable ASCII characters without spaces or backslashes", c.Name, nameMax-1)
	case c.LocalRanks < 1 || c.LocalRanks > c.Size:
		return fmt.Errorf("pmi: LocalRanks is %d, and must be from 1 to Size, which is %d", c.LocalRanks, c.Size)
	case len(c.Mapping) != 0 && len(c.Mapping) != c.Size:
		return fmt.Errorf("pmi: Mapping places %d ranks, but Size is %d", len(c.Mapping), c.Size)
	}
	return nil
}

// withoutGaps numbers the nodes in use from 0, as MPICH 4.0 expects.
func withoutGaps(nodeOfRank []int) []int {
	used := slices.Compact(slices.Sorted(slices.Values(nodeOfRank)))
	dense := make([]int, len(nodeOfRank))
	for rank, node := range nodeOfRank {
		dense[rank], _ = slices.BinarySearch(used, node)
	}
	return dense
}

// Serve answers one rank until it is done. The result is nil after finalize,
// ErrUnused or ErrNoFinalize if the rank closes its end, an *AbortError,
// ErrClosed after Close, or an error that names a breach of the protocol. An
// abort or a closed connection is noticed during a barrier too.
//
// Call it once for each local rank, and close conn afterwards: that ends a read
// which Close left behind. The rank's end must be a blocking descriptor,
// because MPICH does not retry after EAGAIN.
func (s *Server) Serve(rank int, conn io.ReadWriter) error {
	if err := context.Cause(s.stopped); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(s.stopped)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		c := session{server: s, rank: rank, requests: newLineReader(conn), replies: conn}
		result <- c.run(ctx)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Release completes the barrier that Fence announced. puts are those of all
// hosts, this one included; of two with one key, the later wins. If they
// overflow MaxStoreBytes, every Serve returns an error.
func (s *Server) Release(puts []Pair) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range puts {
		if old, ok := s.values[p.Key]; ok {
			s.room += Pair{Key: p.Key, Value: old}.cost()
		}
		s.room -= p.cost()
		if s.room < 0 {
			s.stop(fmt.Errorf("pmi: the job's values exceed %d MiB: exchange addresses through PMI, and data over the network",
				MaxStoreBytes>>20))
			return
		}
		s.values[p.Key] = p.Value
	}
	close(s.released)
	s.released = make(chan struct{})
	s.entered = 0
	s.reserved = 0
}

// Close makes every Serve return, now and from now on.
func (s *Server) Close() { s.stop(ErrClosed) }

// put keeps p for the next fence, if there is room.
func (s *Server) put(p Pair) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reserved+p.cost() > s.room {
		return false
	}
	s.reserved += p.cost()
	s.pending = append(s.pending, p)
	return true
}

// get returns "" for an absent key.
func (s *Server) get(key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[key]
}

// enter counts a rank into the barrier. The last one in must call Fence with puts.
func (s *Server) enter() (released <-chan struct{}, puts []Pair, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entered++
	last = s.entered == s.config.LocalRanks
	if last {
		puts = s.pending
		s.pending = nil
	}
	return s.released, puts, last
}
