package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
)

// The methods of the server.
const (
	echoMethod  = "echo"
	ownerMethod = "owner" // returns one byte: the index of the endpoint that has the caller
	usageMethod = "usage" // returns a serverUsage as JSON
	stopMethod  = "stop"
)

// A serverUsage is what a server has done since its start.
type serverUsage struct {
	CPU       time.Duration
	Endpoints []xnic.Stats
}

func runCoresWorker(w *worker) error {
	if w.Serve {
		return serveOnCores(w)
	}
	return callCores(w)
}

func serveOnCores(w *worker) error {
	config := w.endpointConfig(w.Local.String())
	config.Key = w.Key
	if w.Load.NoSpin {
		config.Spin = -1
	}
	endpoints, err := xnic.OpenCores(config, w.Load.Endpoints)
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	ended := make(chan error, len(endpoints)+1)
	server.Handle(echoMethod, func(_ context.Context, request, reply []byte) ([]byte, error) {
		return append(reply, request...), nil
	})
	server.Handle(ownerMethod, func(ctx context.Context, _, reply []byte) ([]byte, error) {
		caller, err := netip.ParseAddrPort(rpc.CallerAddr(ctx))
		owner := slices.IndexFunc(endpoints, func(e *xnic.Endpoint) bool { return len(e.PeersAt(caller)) > 0 })
		return append(reply, byte(owner)), err
	})
	server.Handle(usageMethod, func(context.Context, []byte, []byte) ([]byte, error) {
		return json.Marshal(serverUsage{CPU: processTime(), Endpoints: collect(endpoints, (*xnic.Endpoint).Stats)})
	})
	server.Handle(stopMethod, func(context.Context, []byte, []byte) ([]byte, error) {
		ended <- nil
		return nil, nil
	})
	for _, e := range endpoints {
		go func() { ended <- server.Serve(e) }()
	}
	w.reply(endpoints[0].Addr())
	if err := <-ended; err != nil {
		return err
	}
	return server.Shutdown(w.ctx)
}

func callCores(w *worker) error {
	clients, err := w.openSpreadClients()
	if err != nil {
		return err
	}
	echo := func(ctx context.Context, id uint64, request, reply []byte) ([]byte, error) {
		return clients[id%coresClients].Call(ctx, echoMethod, request, reply[:0])
	}
	// The first run lets each connection find a source port that leads to its peer's queue.
	var usage [2]serverUsage
	var start time.Time
	for i := range usage {
		start = time.Now()
		if _, err := w.timeCalls(echo); err != nil {
			return err
		}
		text, err := clients[0].Call(w.ctx, usageMethod, nil, nil)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &usage[i]); err != nil {
			return err
		}
	}
	w.result.Value = usage[1].since(usage[0], time.Since(start))
	for _, s := range usage[1].Endpoints {
		w.result.Traffic.Server.add(trafficIn(s))
	}
	if _, err := clients[0].Call(w.ctx, stopMethod, nil, nil); err != nil {
		return err
	}
	w.reply(w.result)
	// Closing an AF_XDP socket waits for the kernel, so all do it at once.
	failures := make([]error, len(clients))
	var closing sync.WaitGroup
	for i, c := range clients {
		closing.Go(func() { failures[i] = c.endpoint.Close() })
	}
	closing.Wait()
	return errors.Join(failures...)
}

func (u serverUsage) since(before serverUsage, elapsed time.Duration) CoresRow {
	row := CoresRow{Endpoints: len(u.Endpoints), XDPShare: 1}
	var calls float64
	for i, now := range u.Endpoints {
		then := before.Endpoints[i]
		calls += float64(now.Calls.Served - then.Calls.Served)
		xdp := float64(now.Device.XDPReceived - then.Device.XDPReceived)
		kernel := float64(now.Device.KernelReceived - then.Device.KernelReceived)
		row.XDPShare = min(row.XDPShare, ratio(xdp, xdp+kernel))
	}
	row.CPUPerCall = ratio((u.CPU - before.CPU).Seconds(), calls)
	row.CallRate = calls / elapsed.Seconds()
	return row
}

type coresClient struct {
	*rpc.Client
	endpoint *xnic.Endpoint
}

// openSpreadClients returns clients of which each of the server's endpoints has equally many. The server's kernel
// picks the endpoint by a hash of the client's port, so this tries one port after another.
func (w *worker) openSpreadClients() (clients []coresClient, err error) {
	const maxTries = 1000
	owned := make([]int, w.Load.Endpoints)
	for port := w.Local.Port(); port < w.Local.Port()+maxTries; port++ {
		owner, err := w.ownerOf(port)
		if err != nil {
			return nil, err
		}
		if owned[owner] == coresClients/len(owned) {
			continue
		}
		owned[owner]++
		client, err := w.openCoresClient(port, w.Device)
		if err != nil {
			return nil, err
		}
		w.result.Endpoint = client.endpoint.Info().String()
		clients = append(clients, client)
		if len(clients) == coresClients {
			return clients, nil
		}
	}
	return nil, fmt.Errorf("%d ports have led to the server's endpoints only so often: %v", maxTries, owned)
}

// ownerOf returns the index of the server's endpoint that a port leads to. It asks over UDP, which opens far sooner than AF_XDP.
func (w *worker) ownerOf(port uint16) (int, error) {
	client, err := w.openCoresClient(port, xnic.DeviceUDP)
	if err != nil {
		return 0, err
	}
	reply, err := client.Call(w.ctx, ownerMethod, nil, nil)
	if err != nil {
		return 0, err
	}
	return int(reply[0]), client.endpoint.Close()
}

func (w *worker) openCoresClient(port uint16, device xnic.Device) (coresClient, error) {
	config := w.endpointConfig(netip.AddrPortFrom(w.Local.Addr(), port).String())
	config.Key = w.Key
	config.Device = device
	e, err := xnic.Open(config)
	if err != nil {
		return coresClient{}, err
	}
	return coresClient{Client: rpc.NewClient(e, w.Remotes[0].String()), endpoint: e}, nil
}
