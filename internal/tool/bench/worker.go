package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// WorkerCommand is the subcommand of xnic that calls Work.
const WorkerCommand = "bench-worker"

// programs holds what a worker can run.
var programs = map[string]func(*worker) error{
	"":        runEndpoint,
	"raw":     runRaw,
	"tcp":     runTCP,
	"tls":     runTLS,
	"ucx":     runIsolatedUCX,
	"idle":    runIdlePeers,
	"rank":    runNodeRank,
	"manager": runNodeManager,

	"allreduce":     runAllreduce,
	"tcp allreduce": runTCPAllreduce,
	"socket":        runSocket,
	"echo":          runEchoClient,
	"flow":          runFlowWorker,
	"cores":         runCoresWorker,
}

// A workload is what a client measures and what its server does meanwhile.
type workload struct {
	measure func(*worker) (any, error)
	serve   func(*worker) error
	// ownProtocol says that the ends exchange no commands, so measure ends the session itself.
	ownProtocol bool
}

var workloads = map[string]workload{
	"":        {measure: measureSweep, serve: serveCommands},
	"cap":     {measure: measureCap, serve: serveUnposted},
	"loss":    {measure: measureLoss, serve: serveCommands},
	"overlap": {measure: measureOverlap, serve: serveCommands},
	"passing": {measure: measurePassing, serve: servePassing},
	"scale":   {measure: measureScale, serve: serveScale},
	"fit":     {measure: measureFit, serve: serveFit, ownProtocol: true},

	"loans":  {measure: measureLoans, serve: serveCommands},
	"access": {measure: measureAccesses, serve: serveAccesses},

	"calls":     {measure: measureCalls, serve: serveCalls},
	"tls calls": {measure: measureTLSCalls, serve: serveTLSCalls, ownProtocol: true},
	"sparse":    {measure: measureSparse, serve: serveCommands},
	"waiting":   {measure: measureWaiting, serve: serveCommands},
	"busy":      {measure: measureBusy, serve: serveCommands},
	"burst":     {measure: measureBursts, serve: serveBursts},
}

// A task is the first thing that a worker reads: one end of one contender in one round.
type task struct {
	Config
	contender
	ProfileName string // replaces the contender's name in that of a CPU profile
	Round       int
	Key         []byte
	CPUs        []int // of the client and the server
	Serve       bool
	Local       netip.AddrPort
	Remotes     []netip.AddrPort // a client's servers
	PeerMAC     net.HardwareAddr
}

func (t *task) role() string {
	if t.Serve {
		return "server"
	}
	return "client"
}

// A result is what a client writes at its end. A server writes only its address, once it listens.
type result[R any] struct {
	Value    R
	Traffic  Ends
	Endpoint string
	Attach   xnic.Attach
	Absence  absence
}

// A worker is a process that runs a task.
type worker struct {
	task
	ctx context.Context
	in  *json.Decoder
	out *json.Encoder

	conn     *client              // the transport to the peer
	sessions []*endpointTransport // one for each peer, if the transport is xnic
	socket   net.Conn             // if the transport is blocking TCP
	result   result[any]
}

// Work is the body of a worker.
func Work(ctx context.Context, in io.Reader, out io.Writer) error {
	return work(ctx, in, out, func(w *worker) error { return programs[w.Program](w) })
}

// work reads a task, and runs a program on it.
func work(ctx context.Context, in io.Reader, out io.Writer, program func(*worker) error) error {
	w := &worker{ctx: ctx, in: json.NewDecoder(in), out: json.NewEncoder(out)}
	if err := w.in.Decode(&w.task); err != nil {
		return fmt.Errorf("read the task: %w", err)
	}
	w.Progress = io.Discard
	name := cmp.Or(w.ProfileName, string(w.Name))
	return w.profiled(fmt.Sprint(name, " ", w.role(), " ", w.Round+1), func() error { return program(w) })
}

// reply can fail only if the parent has died, and then the kernel kills this process too.
func (w *worker) reply(value any) { _ = w.out.Encode(value) }

// announce tells the harness where a server listens.
func (w *worker) announce(addr netip.AddrPort) { w.reply(addr) }

// runWorkload runs this end of the workload over t.
func (w *worker) runWorkload(t transport) (err error) {
	w.conn = &client{transport: t, duration: w.Duration}
	workload := workloads[w.Workload]
	if w.Serve {
		return workload.serve(w)
	}
	w.result.Value, err = workload.measure(w)
	if err == nil && !workload.ownProtocol {
		w.result.Traffic, err = w.conn.finish()
	}
	if err == nil {
		w.reply(w.result)
	}
	return err
}

func measureSweep(w *worker) (any, error) { return w.conn.sweep(w.Sizes) }
func serveCommands(w *worker) error       { return serve(w.conn.transport) }

// runEndpoint runs the workload over xnic.
func runEndpoint(w *worker) error {
	// After a failure the process exits without Close, which would wait for the peer.
	e, err := w.connectEndpoint()
	if err != nil {
		return err
	}
	if err := w.runWorkload(w.sessions[0]); err != nil {
		return err
	}
	return e.Close()
}

// connectEndpoint opens an endpoint, and a session with each of the worker's peers.
func (w *worker) connectEndpoint() (*xnic.Endpoint, error) {
	config := w.endpointConfig(w.Local.String())
	config.Key = w.Key
	config.DPDKArgs = w.dpdkArgs()
	connect := w.dialServers
	if w.Serve {
		config.MaxUnexpected = w.MaxUnexpected
		connect = w.acceptClient
	} else {
		config.EngineCPUs = w.EngineCPUs
	}
	e, err := xnic.Open(config)
	if err != nil {
		return nil, err
	}
	return e, connect(e)
}

func (w *worker) acceptClient(e *xnic.Endpoint) error {
	if err := w.Load.dialIdlePeers(w.ctx, e); err != nil {
		return err
	}
	w.reply(e.Addr())
	t, err := accept(w.ctx, e)
	w.sessions = append(w.sessions, t)
	return err
}

func (w *worker) dialServers(e *xnic.Endpoint) (err error) {
	for _, addr := range w.Remotes {
		t, err := dial(w.ctx, e, addr.String())
		if err != nil {
			return err
		}
		w.sessions = append(w.sessions, t)
	}
	w.result.Endpoint = e.Info().String()
	w.result.Attach = e.Info().Attach
	if w.Name == DriverXDP {
		w.result.Attach, err = attachMode(lab.Interface)
	}
	return err
}

// profiled runs f, under the CPU profiler if there is a folder for its output.
func (c Config) profiled(name string, f func() error) error {
	if c.Profiles == "" {
		return f()
	}
	if err := os.MkdirAll(c.Profiles, 0o777); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(c.Profiles, strings.ToLower(strings.ReplaceAll(name, " ", "-"))+".pprof"))
	if err != nil {
		return err
	}
	err = pprof.StartCPUProfile(file)
	if err == nil {
		err = f()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
