// Package linecopy copies payloads into and out of memory that another core uses.
//
// An ordinary store must first fetch its cache line from the core that read it last, which is slow
// between cores that share no cache. A string move overwrites whole lines without fetching them.
// Unlike a non-temporal store it leaves them in the cache, so it also suits cores that share one.
package linecopy

// minBytes is the size from which a string move repays the time that it takes to start.
const minBytes = 2 << 10

// Copy is the built-in copy, for slices that do not overlap.
func Copy(to, from []byte) int {
	if len(from) < minBytes {
		return copy(to, from)
	}
	return copyLong(to, from)
}

// Prefetch starts to take a cache line from the other cores, so that a later store need not
// wait for it. It changes no memory, and may do nothing.
func Prefetch(at *byte) { prefetch(at) }
