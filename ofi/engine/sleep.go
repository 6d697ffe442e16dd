//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"context"
	"slices"
	"syscall"
	"time"
)

// A doorbell wakes the threads that sleep on a queue or a counter.
type doorbell struct {
	armed bool
	fd    int // an eventfd, which the C half owns
}

var eventIncrement = [8]byte{1}

func (b *doorbell) ring() {
	if b.armed {
		b.armed = false
		_, _ = syscall.Write(b.fd, eventIncrement[:]) // it fails only if it is readable already
	}
}

// xnicKeepPolling returns 1 if a thread that has found a queue or counter empty is to poll it again, and 0 if it is to sleep.
//
//export xnicKeepPolling
func xnicKeepPolling(handle C.xnic_handle) (again result) {
	m := lock[object](handle).base()
	defer m.unlock()
	for _, e := range m.users {
		if e.enabled && e.driver.KeepPolling() {
			again = 1
		}
	}
	return again
}

// xnicArm has fd made readable at the next event of a queue or counter, unless one is waiting already.
//
//export xnicArm
func xnicArm(handle C.xnic_handle, fd C.int) result {
	o := lock[object](handle)
	m := o.base()
	defer m.unlock()
	m.progress()
	ready := false
	switch o := o.(type) {
	case *queue:
		ready = o.entries.Len() > 0
	case *counter:
		ready = o.changed
		o.changed = false
	}
	if ready {
		return -C.FI_EAGAIN
	}
	m.doorbell = doorbell{armed: true, fd: int(fd)}
	for _, e := range m.users {
		e.startPolling()
	}
	return 0
}

// startPolling has a goroutine poll the endpoint, for as long as the program relies on that.
func (e *endpoint) startPolling() {
	if e.polling || !e.needsPoller() {
		return
	}
	if e.wakePoller == nil {
		e.wakePoller = make(chan struct{}, 1)
		go e.poller(e.wakePoller)
	}
	e.polling = true
	e.wakePoller <- struct{}{}
}

func (e *endpoint) needsPoller() bool {
	return e.enabled && (e.domain.automatic || slices.ContainsFunc(e.bound, func(m *member) bool { return m.armed }))
}

func (e *endpoint) poller(wakePoller <-chan struct{}) {
	for range wakePoller {
		for needed := true; needed; {
			err := e.xnic.WaitCompletion(context.Background())
			e.domain.Lock()
			e.progress()
			needed = err == nil && e.needsPoller()
			e.polling = needed
			e.unlock()
		}
	}
}

// progressInterval bounds a wait for a completion, which another thread may take first.
const progressInterval = 10 * time.Millisecond

// awaitProgress gives up the domain's lock until an operation may have finished, and then reports those that have.
func (e *endpoint) awaitProgress() {
	e.domain.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), progressInterval)
	_ = e.xnic.WaitCompletion(ctx) // The caller's own state tells whether the wait was in vain.
	cancel()
	e.domain.Lock()
	e.progress()
}

// disable ends all use of the endpoint, and ends its poller goroutine.
func (e *endpoint) disable() {
	e.enabled = false
	if e.wakePoller != nil {
		close(e.wakePoller)
		e.wakePoller = nil
	}
}
