//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"context"
	"errors"
	"net/netip"

	"github.com/xnic-net/xnic"
)

// A destination is what an endpoint knows of an address. To libfabric that stands for whoever
// listens there, while xnic gives each process that has done so a number of its own.
type destination struct {
	peer int
	// alone says that no earlier peer at the address has left messages to be received.
	alone bool
}

// resolve makes an address stand for whoever listens there now.
func (e *endpoint) resolve(index C.fi_addr_t) {
	if !e.enabled {
		return
	}
	if int(index) == len(e.destinations) {
		e.destinations = append(e.destinations, destination{})
	}
	if e.vector.has(index) { // on failure the number is one that fails each operation
		peer, _ := e.xnic.AddPeer(context.Background(), e.vector.addrs[index].String())
		e.destinations[index] = destination{peer: peer}
	}
}

// recipient returns the peer for a send, which dials again if the last one has gone.
func (e *endpoint) recipient(index C.fi_addr_t) int {
	if e.xnic.Gone(e.destinations[index].peer) {
		e.resolve(index)
	}
	return e.destinations[index].peer
}

// sender returns the peer for a directed receive: the oldest at the address that has left
// a message which fits, or else the newest. If that has gone too, the receive says why.
func (e *endpoint) sender(index C.fi_addr_t, m xnic.Match) int {
	c := &e.destinations[index]
	if c.alone && !e.xnic.Gone(c.peer) {
		return c.peer
	}
	c.alone = true
	for _, peer := range e.xnic.PeersAt(e.vector.addrs[index]) {
		m.Peer = peer
		if !e.xnic.Gone(m.Peer) {
			c.peer = m.Peer
			break
		}
		c.alone = false
		if _, err := lookOnce(e.xnic.StartProbe(m)); err == nil {
			return m.Peer
		}
	}
	return c.peer
}

// lookOnce ends a probe or claim that has just been started.
func lookOnce(request xnic.Request) (xnic.Status, error) {
	request.Retract()
	status, _, err := request.Test()
	if errors.Is(err, xnic.ErrCanceled) || errors.Is(err, xnic.ErrPeerClosed) {
		err = errNoMessage
	}
	return status, err
}

// source returns the index of a peer's address, for a program that has asked for that.
func (e *endpoint) source(peer int) C.fi_addr_t {
	if e.caps&C.FI_SOURCE == 0 {
		return noAddress
	}
	index, known := e.sources[peer]
	if !known {
		addr, _ := netip.ParseAddrPort(e.xnic.PeerAddr(peer)) // no address has no index
		index, known = e.vector.indices[addr]
		if !known {
			return noAddress
		}
		e.sources[peer] = index
	}
	return index
}
