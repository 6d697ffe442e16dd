package xnic

import (
	"context"
	"time"

	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/pmi"
)

func init() {
	hooks.ForProvider = func(config any, provider hooks.Provider) { config.(*Config).provider = &provider }
	hooks.AtomicStarter = func(endpoint any) any { return endpoint.(*Endpoint).startAtomic }
	hooks.LacksRoom = func(endpoint any) bool {
		e := endpoint.(*Endpoint)
		e.driver.Lock()
		defer e.driver.Unlock()
		return e.messages.LacksRoom()
	}
	hooks.Driver = func(endpoint any) *progress.Driver { return &endpoint.(*Endpoint).driver }
	hooks.Observed = func(endpoint any) *observe.Endpoint { return &endpoint.(*Endpoint).observed }
	hooks.Join = func(ctx context.Context, config any, launcher *pmi.Client) (any, error) {
		return joinThrough(ctx, config.(Config), launcher)
	}
	hooks.JoinWithoutPMI = func(ctx context.Context, config any, getenv func(string) string) (any, error) {
		return joinWithoutPMI(ctx, config.(Config), getenv)
	}
	hooks.DisableSharedMemory = func(config any) { config.(*Config).noSharedMemory = true }
	hooks.EndpointTimeouts = func(endpoint any) hooks.Timeouts {
		channels := &endpoint.(*Endpoint).stack.Channels
		return hooks.Timeouts{Peer: channels.PeerTimeout, Dial: channels.DialTimeout}
	}
	hooks.CloseTimeout = func(job any) time.Duration { return job.(*Job).retireAfter }
}
