//go:build !race && !purego

package linecopy

// copyLong is REP MOVSB. A later store becomes visible only after all of its stores.
//
//go:noescape
func copyLong(to, from []byte) int

//go:noescape
func prefetch(at *byte)
