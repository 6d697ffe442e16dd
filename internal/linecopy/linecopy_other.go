//go:build !amd64 || race || purego

package linecopy

// The race detector uses this too, since it cannot see what assembly reads and writes.
func copyLong(to, from []byte) int { return copy(to, from) }

func prefetch(*byte) {}
