//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"sync"
	"sync/atomic"
)

// A handleTable does the job of cgo.Handle without hashing, since every call looks one up.
// A handle is an index plus one.
type handleTable struct {
	objects atomic.Pointer[[]object]
	mu      sync.Mutex // for changes
	free    []C.xnic_handle
}

var handles handleTable

// get needs no lock: a slot changes only while the program has no handle for it.
func (t *handleTable) get(h C.xnic_handle) object { return (*t.objects.Load())[h-1] }

func (t *handleTable) add(o object) (h C.xnic_handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var objects []object
	if current := t.objects.Load(); current != nil {
		objects = *current
	}
	if last := len(t.free) - 1; last >= 0 {
		h = t.free[last]
		t.free = t.free[:last]
		objects[h-1] = o
		return h
	}
	objects = append(objects, o)
	t.objects.Store(&objects)
	return C.xnic_handle(len(objects))
}

func (t *handleTable) remove(h C.xnic_handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	(*t.objects.Load())[h-1] = nil
	t.free = append(t.free, h)
}
