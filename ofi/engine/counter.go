//go:build ofi

package main

// #include "engine.h"
import "C"

// A counter counts the operations that have finished.
type counter struct {
	member
	successes, failures C.uint64_t
	changed             bool // since it was last armed
}

func (c *counter) count(err error) {
	if err != nil {
		c.failures++
	} else {
		c.successes++
	}
	c.changed = true
	c.ring()
}

//export xnicOpenCounter
func xnicOpenCounter(domain C.xnic_handle, out *C.xnic_handle) result {
	return add(domain, &counter{}, out)
}

//export xnicCount
func xnicCount(handle C.xnic_handle, drive C.bool, successes, failures *C.uint64_t) result {
	c := lock[*counter](handle)
	defer c.unlock()
	if drive {
		c.progress()
	}
	*successes = c.successes
	*failures = c.failures
	return 0
}

//export xnicAdjust
func xnicAdjust(handle C.xnic_handle, failures, add C.bool, value C.uint64_t) result {
	c := lock[*counter](handle)
	defer c.unlock()
	count := &c.successes
	if failures {
		count = &c.failures
	}
	if add {
		value += *count
	}
	*count = value
	c.changed = true
	c.ring()
	return 0
}
