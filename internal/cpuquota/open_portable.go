//go:build !linux || portable

package cpuquota

func open() *Meter { return nil }
