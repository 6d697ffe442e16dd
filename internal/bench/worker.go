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

// A job is what a worker process reads: one end of one contender's sweep.
type job struct {
	Config
	Contender  Contender
	Round      int
	Serve      bool
	Addr, Peer netip.AddrPort
	PeerMAC    net.HardwareAddr
	Key        []byte
	SharedCPU  bool
}

// A result is what a worker writes: a server once it listens, a client at its end.
type result struct {
	Listening netip.AddrPort

	Figures  []Figures
	Traffic  Ends
	Endpoint string
	Attach   xnic.Attach
}

// A worker is a job in progress.
type worker struct {
	job
	out *json.Encoder
}

// Work is the body of the processes that Local starts.
func Work(ctx context.Context, in io.Reader, out io.Writer) error {
	w := worker{out: json.NewEncoder(out)}
	if err := json.NewDecoder(in).Decode(&w.job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	role := "client"
	if w.Serve {
		role = "server"
	}
	return w.profiled(fmt.Sprint(w.Contender, " ", role, " ", w.Round+1), func() error {
		switch w.Contender {
		case RawXDP:
			return w.raw()
		case TCP:
			return w.tcp()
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
	return w.play(t, result{})
}

func (w *worker) tcp() error {
	t, err := openTCP(w.job, w.announce)
	if err != nil {
		return err
	}
	defer t.Close()
	return w.play(t, result{})
}

func (w *worker) xnic(ctx context.Context) error {
	e, err := w.open(w.Addr.String(), w.Key)
	if err != nil {
		return err
	}
	var t *endpointTransport
	if w.Serve {
		w.announce(netip.MustParseAddrPort(e.Addr()))
		t, err = admit(ctx, e)
	} else {
		t, err = greet(ctx, e, w.Peer.String())
	}
	if err == nil {
		defer t.Close()
		err = w.play(t, result{Endpoint: e.Info().String(), Attach: e.Info().Attach})
	}
	if err != nil {
		return err // The process ends, and need not wait to say goodbye.
	}
	return e.Close()
}

// announce can fail only if the parent has died, and then so does this process.
func (w *worker) announce(addr netip.AddrPort) { _ = w.out.Encode(result{Listening: addr}) }

// play takes the job's side of one session. A client completes r and writes it.
func (w *worker) play(t transport, r result) (err error) {
	if w.Serve {
		return serve(t)
	}
	c := client{transport: t, duration: w.Duration}
	if r.Figures, err = c.sweep(w.Sizes); err != nil {
		return err
	}
	if r.Traffic, err = c.finish(); err != nil {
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
