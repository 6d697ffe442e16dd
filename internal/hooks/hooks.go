// Package hooks gives xnet, rpc, the libfabric provider and the tests the few things that the API of package xnic does not show.
//
// Package xnic sets the variables when it is initialized. Since it imports this package,
// its own types appear here as any.
package hooks

import (
	"context"
	"time"

	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/pmi"
	"github.com/xnic-net/xnic/proto/msg"
)

// Timeouts are the limits that are in force, which are too long for a test to wait for.
type Timeouts struct{ Peer, Dial time.Duration }

// A Provider is what the libfabric provider adds to the configuration of an endpoint.
type Provider struct {
	Rank  int // that xnic stat shows, or -1
	Order msg.Order
}

var (
	// ForProvider changes an *xnic.Config for the libfabric provider, whose long messages peers may also buffer.
	ForProvider func(config any, provider Provider)
	// AtomicStarter returns the method of an *xnic.Endpoint that starts msg.Engine.Atomic.
	AtomicStarter func(endpoint any) (method any)
	// LacksRoom is msg.Engine.LacksRoom for an *xnic.Endpoint.
	LacksRoom func(endpoint any) bool
	// Driver returns that of an *xnic.Endpoint. The provider sets its corking, and xnet and rpc wait in it.
	Driver func(endpoint any) *progress.Driver
	// Observed returns where rpc counts the calls of an *xnic.Endpoint.
	Observed func(endpoint any) *observe.Endpoint
	// Join is xnic.Join with a given connection to a launcher, so that one process can hold several ranks.
	Join func(ctx context.Context, config any, launcher *pmi.Client) (job any, err error)
	// JoinWithoutPMI is the same for the rendezvous, with the variables that place a rank in its job.
	JoinWithoutPMI func(ctx context.Context, config any, getenv func(string) string) (job any, err error)
	// DisableSharedMemory changes an *xnic.Config so that peers on the same host are reached through the device.
	DisableSharedMemory func(config any)
	// EndpointTimeouts returns the limits of an *xnic.Endpoint.
	EndpointTimeouts func(endpoint any) Timeouts
	// CloseTimeout returns how long the Close of an *xnic.Job waits before it retires the rank.
	CloseTimeout func(job any) time.Duration
)
