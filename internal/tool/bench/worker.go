package bench

import (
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
)

// A job is what a worker process reads: one end of one contender's sweep, or of a trial.
type job struct {
	Config
	Contender Contender
	Round     int
	Serve     bool
	Addr      netip.AddrPort
	Peers     []netip.AddrPort // a client's servers
	PeerMAC   net.HardwareAddr
	Port      string // the interface or the socket of DPDK's driver
	Key       []byte
	SharedCPU bool

	Trial         trial // empty for a sweep
	MaxUnexpected int   // of the server
	EngineCPUs    []int // of the client
	ComputeCPU    int
	CPUs          []int // of both ends, for a worker that starts them
	Burden        burden
}

func (j job) role() string {
	if j.Serve {
		return "server"
	}
	return "client"
}

// A result is what a worker writes: a server once it listens, a client at its end.
type result struct {
	Listening netip.AddrPort

	Figures  []Figures
	Traffic  Ends
	Endpoint string
	Attach   xnic.Attach
	WhyNoUCX string

	// A trial fills in its own.
	Cap     []CapRow
	Incast  IncastFigures
	Passing PassingFigures
	Loss    LossRow
	Overlap OverlapRow
	Fit     *FitReport
	Scale   ScaleRow
}

// A worker is a job in progress.
type worker struct {
	job
	in  *json.Decoder
	out *json.Encoder
}

// Work is the body of the processes that Local and the studies start.
func Work(ctx context.Context, in io.Reader, out io.Writer) error {
	w := worker{in: json.NewDecoder(in), out: json.NewEncoder(out)}
	if err := w.in.Decode(&w.job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	return w.profiled(fmt.Sprint(w.Contender, " ", w.role(), " ", w.Round+1), func() error {
		switch w.Contender {
		case RawXDP:
			return w.raw()
		case TCP:
			return w.tcp()
		case Managed, Direct:
			return w.followCues(ctx)
		case nodeManager:
			return w.manage(ctx)
		case crowd:
			return w.standBy(ctx)
		case UCXPosix:
			return w.ucxInIsolation(ctx)
		}
		return w.xnic(ctx)
	})
}

func (w *worker) raw() error {
	t, err := openRaw(w.job)
	if err != nil {
		return err
	}
	defer t.Close()
	if w.Serve {
		w.announce(w.Addr)
	}
	return w.play(t)
}

func (w *worker) tcp() error {
	t, err := openTCP(w.job, w.announce)
	if err != nil {
		return err
	}
	defer t.Close()
	return w.play(t)
}

func (w *worker) xnic(ctx context.Context) error {
	config := w.endpoint(w.Addr.String())
	if config.Key, config.DPDKArgs = w.Key, w.dpdkArgs(); w.Serve {
		config.MaxUnexpected = w.MaxUnexpected
	} else {
		config.EngineCPUs = w.EngineCPUs
	}
	e, err := xnic.Open(config)
	if err != nil {
		return err
	}
	if w.Serve {
		err = w.serveEndpoint(ctx, e)
	} else {
		err = w.measureEndpoint(ctx, e)
	}
	if err != nil {
		return err // The process ends, and need not wait to say goodbye.
	}
	return e.Close()
}

func (w *worker) serveEndpoint(ctx context.Context, e *xnic.Endpoint) error {
	if err := w.Burden.meet(ctx, e); err != nil {
		return err
	}
	w.announce(netip.MustParseAddrPort(e.Addr()))
	t, err := admit(ctx, e)
	if err != nil {
		return err
	}
	defer t.Close()
	return w.serveTrial(t)
}

func (w *worker) measureEndpoint(ctx context.Context, e *xnic.Endpoint) (err error) {
	var sessions []*endpointTransport
	for _, addr := range w.Peers {
		t, err := greet(ctx, e, addr.String())
		if err != nil {
			return err
		}
		defer t.Close()
		sessions = append(sessions, t)
	}
	r := result{Endpoint: e.Info().String(), Attach: e.Info().Attach}
	if w.Contender == DriverXDP {
		if r.Attach, err = attachMode(w.Port); err != nil {
			return err
		}
	}
	if err := w.measureTrial(sessions, &r); err != nil {
		return err
	}
	return w.out.Encode(r)
}

// announce can fail only if the parent has died, and then so does this process.
func (w *worker) announce(addr netip.AddrPort) { _ = w.out.Encode(result{Listening: addr}) }

// play takes the job's side of a baseline's session.
func (w *worker) play(t transport) (err error) {
	if w.Serve {
		return serve(t)
	}
	var r result
	c := client{transport: t, duration: w.Duration}
	if r.Figures, err = c.sweep(w.Sizes); err != nil {
		return err
	}
	if _, err = c.finish(); err != nil {
		return err
	}
	return w.out.Encode(r)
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
	if err = pprof.StartCPUProfile(file); err == nil {
		err = f()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}
