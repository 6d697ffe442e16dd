//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"slices"
	"sync"
)

// A domain's lock guards all of its objects.
type domain struct {
	sync.Mutex
	members   int
	regions   map[uint64]*region // by their keys
	targets   []*endpoint        // through which peers reach those
	automatic bool               // its endpoints make progress without calls
}

// An object is what a handle names.
type object interface {
	base() *member
}

// A member is the part that the objects of a domain have in common.
type member struct {
	domain *domain
	users  []*endpoint // that are bound to it
	doorbell
}

func (m *member) base() *member { return m }

// A root stands for the domain itself.
type root struct{ member }

// lock locks the domain of the object that a handle names, and returns the object.
// The caller defers the object's unlock.
func lock[T object](handle C.xnic_handle) T {
	reserveStack(false)
	o := handles.get(handle).(T) // the C half keeps each handle in a struct of its type
	o.base().domain.Lock()
	return o
}

func (m *member) unlock() { m.domain.Unlock() }

// add makes an object a member of the domain that a handle names.
func add(domain C.xnic_handle, o object, out *C.xnic_handle) result {
	r := lock[*root](domain)
	defer r.unlock()
	o.base().domain = r.domain
	r.domain.members++
	*out = handles.add(o)
	return 0
}

func (m *member) bind(e *endpoint) {
	if !slices.Contains(m.users, e) {
		m.users = append(m.users, e)
		e.bound = append(e.bound, m)
	}
}

// progress polls the endpoints that are bound to the object.
func (m *member) progress() {
	for _, e := range m.users {
		e.progress()
	}
}

//export xnicOpenDomain
func xnicOpenDomain(automatic C.bool, out *C.xnic_handle) result {
	*out = handles.add(&root{member: member{domain: &domain{automatic: bool(automatic)}}})
	return 0
}

// xnicClose has closed the object unless it returns -FI_EBUSY.
//
//export xnicClose
func xnicClose(handle C.xnic_handle, cause *C.struct_xnic_text) result {
	o := lock[object](handle)
	m := o.base()
	if _, isRoot := o.(*root); len(m.users) > 0 || isRoot && m.domain.members > 0 {
		m.unlock()
		return -C.FI_EBUSY
	}
	handles.remove(handle)
	m.domain.members--
	if r, isRegion := o.(*region); isRegion {
		r.deregister()
	}
	e, isEndpoint := o.(*endpoint)
	if isEndpoint {
		e.unbind()
	}
	m.unlock()
	if isEndpoint {
		if err := e.close(); err != nil {
			explain(cause, err)
			return -C.FI_EIO
		}
	}
	return 0
}
