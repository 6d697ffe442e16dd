//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"net/netip"
	"unsafe"
)

// A vector is an address vector. An address is known by its index.
type vector struct {
	member
	addrs   []netip.AddrPort // not valid where one has been removed
	indices map[netip.AddrPort]C.fi_addr_t
	unused  int // no index below it is
}

func ipOf(a *C.struct_xnic_address) *[16]byte { return (*[16]byte)(unsafe.Pointer(&a.ip)) }

func fromC(a *C.struct_xnic_address) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(*ipOf(a)).Unmap(), uint16(a.port))
}

func toC(addr netip.AddrPort, out *C.struct_xnic_address) {
	*ipOf(out) = addr.Addr().As16()
	out.port = C.uint16_t(addr.Port())
}

func (v *vector) has(index C.fi_addr_t) bool {
	return index < C.fi_addr_t(len(v.addrs)) && v.addrs[index].IsValid()
}

//export xnicOpenVector
func xnicOpenVector(domain C.xnic_handle, out *C.xnic_handle) result {
	return add(domain, &vector{indices: map[netip.AddrPort]C.fi_addr_t{}}, out)
}

// xnicInsert returns the lowest unused index, as libfabric's tables must.
//
//export xnicInsert
func xnicInsert(handle C.xnic_handle, address *C.struct_xnic_address) result {
	addr := fromC(address)
	v := lock[*vector](handle)
	defer v.unlock()
	if addr.Port() == 0 || addr.Addr().IsUnspecified() || addr.Addr().IsMulticast() {
		return -C.FI_EADDRNOTAVAIL
	}
	for v.has(C.fi_addr_t(v.unused)) {
		v.unused++
	}
	if v.unused == len(v.addrs) {
		v.addrs = append(v.addrs, addr)
	}
	index := C.fi_addr_t(v.unused)
	v.addrs[index] = addr
	v.indices[addr] = index
	for _, e := range v.users {
		e.resolve(index)
	}
	return result(index)
}

//export xnicRemove
func xnicRemove(handle C.xnic_handle, index C.fi_addr_t) result {
	v := lock[*vector](handle)
	defer v.unlock()
	if !v.has(index) {
		return -C.FI_EINVAL
	}
	if addr := v.addrs[index]; v.indices[addr] == index {
		delete(v.indices, addr)
	}
	v.addrs[index] = netip.AddrPort{}
	v.unused = min(v.unused, int(index))
	for _, e := range v.users {
		clear(e.sources)
	}
	return 0
}

//export xnicLookUp
func xnicLookUp(handle C.xnic_handle, index C.fi_addr_t, out *C.struct_xnic_address) result {
	v := lock[*vector](handle)
	defer v.unlock()
	if !v.has(index) {
		return -C.FI_EINVAL
	}
	toC(v.addrs[index], out)
	return 0
}
