// Package observe holds what an endpoint shows of itself, and lists the open endpoints of this process.
// It lets packages xnic and rpc feed package metrics without linking Prometheus.
package observe

import (
	"slices"
	"sync"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// A Report is the state of an endpoint. Info and Stats are those of package xnic, which imports this one.
type Report[Info, Stats any] struct {
	Info       Info               `json:"info"`
	Interfaces []device.Interface `json:"interfaces,omitempty"`
	Stats      Stats              `json:"stats"`
	RoundTrips link.RoundTrips    `json:"round_trips"`
	// Pending counts the unfinished operations, of which Waits describes some.
	Pending int        `json:"pending"`
	Waits   []msg.Wait `json:"waits"`
	// Provider says that the endpoint is the libfabric provider's, whose peers' numbers are not their ranks.
	Provider bool `json:"provider,omitempty"`
}

// An Endpoint is an open endpoint, as its observers see it.
type Endpoint struct {
	Rank int // negative outside a job
	// Report returns a *Report. It takes the lock itself.
	Report func() any
	// Lock is the endpoint's own, which package rpc holds anyway when it counts a call. It guards Served and Made.
	Lock         sync.Locker
	Served, Made Methods
}

var open struct {
	sync.Mutex
	endpoints []*Endpoint
}

// Add lists an endpoint, until Remove.
func Add(e *Endpoint) {
	open.Lock()
	defer open.Unlock()
	open.endpoints = append(open.endpoints, e)
}

// Remove does nothing for an endpoint that is not listed.
func Remove(e *Endpoint) {
	open.Lock()
	defer open.Unlock()
	open.endpoints = slices.DeleteFunc(open.endpoints, func(other *Endpoint) bool { return other == e })
}

// Endpoints returns those that are listed, the oldest first.
func Endpoints() []*Endpoint {
	open.Lock()
	defer open.Unlock()
	return slices.Clone(open.endpoints)
}
