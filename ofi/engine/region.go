//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"slices"

	"github.com/xnic-net/xnic"
)

// A region is memory that peers may reach through any endpoint of its domain.
type region struct {
	member
	memory []byte
	key    uint64
	access uint64
}

// xnicRegister takes the memory, and in its flags the access. It refuses memory at address
// zero, by which MPICH offers peers the whole address space. MPICH then uses messages.
//
//export xnicRegister
func xnicRegister(domain C.xnic_handle, t *C.struct_xnic_transfer, key C.uint64_t, out *C.xnic_handle) result {
	top := lock[*root](domain)
	defer top.unlock()
	d := top.domain
	if _, ok := measure(t); !ok {
		return -C.FI_EINVAL
	}
	if d.regions[uint64(key)] != nil {
		return -C.FI_ENOKEY
	}
	r := &region{member: member{domain: d}, memory: bytesOf(t.iov), key: uint64(key), access: uint64(t.flags)}
	if d.regions == nil {
		d.regions = map[uint64]*region{}
	}
	d.regions[r.key] = r
	d.members++
	for _, e := range d.targets {
		r.register(e)
	}
	*out = handles.add(r)
	return 0
}

func (r *region) register(e *endpoint) {
	var rights xnic.Rights
	if r.access&e.caps&C.FI_REMOTE_READ != 0 {
		rights |= xnic.RemoteRead
	}
	if r.access&e.caps&C.FI_REMOTE_WRITE != 0 {
		rights |= xnic.RemoteWrite
	}
	_ = e.xnic.RegisterKey(r.key, r.memory, rights) // fails only if no peer is to reach it this way
}

func (r *region) deregister() {
	delete(r.domain.regions, r.key)
	for _, e := range r.domain.targets {
		_ = e.xnic.Deregister(xnic.KeyHandle(r.key)) // fails only where register has
	}
}

// becomeTarget lets peers reach the domain's regions through an endpoint that is meant for that.
func (e *endpoint) becomeTarget() {
	if e.caps&(C.FI_REMOTE_READ|C.FI_REMOTE_WRITE) == 0 {
		return
	}
	e.domain.targets = append(e.domain.targets, e)
	for _, r := range e.domain.regions {
		r.register(e)
	}
	if e.caps&C.FI_REMOTE_WRITE != 0 {
		e.awaitNotice(e.pool.Get())
	}
}

// stopBeingTarget does not wait for the close, during which a region might be freed.
func (e *endpoint) stopBeingTarget() {
	if i := slices.Index(e.domain.targets, e); i >= 0 {
		e.domain.targets = slices.Delete(e.domain.targets, i, i+1)
		for key := range e.domain.regions {
			_ = e.xnic.Deregister(xnic.KeyHandle(key)) // fails only where register has
		}
	}
}
