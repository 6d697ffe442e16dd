package xnic

import (
	"context"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/pmi"
)

func init() {
	hooks.Join = func(ctx context.Context, config any, launcher *pmi.Client) (any, error) {
		return joinThrough(ctx, config.(Config), launcher)
	}
	hooks.DisableSharedMemory = func(config any) { config.(*Config).aloof = true }
	hooks.EndpointTimeouts = func(endpoint any) hooks.Timeouts {
		ducts := endpoint.(*Endpoint).stack.Channels
		return hooks.Timeouts{Peer: ducts.PeerTimeout, Dial: ducts.DialTimeout}
	}
	hooks.CloseTimeout = func(job any) time.Duration { return job.(*Job).patience }
	hooks.OpenAmong = func(addrs []netip.AddrPort) (string, error) {
		o, err := openDeviceAmong(&Config{Device: DeviceUDP}, addrs)
		if err != nil {
			return "", err
		}
		return o.info.Addr, o.close()
	}
	hooks.DPDKAddress = addressOfHost
}
