package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/bench"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/labtest"
)

// patience bounds a whole test, so that a hang fails it.
const patience = time.Minute

// A site is a lab whose hosts share a key and a folder.
type site struct {
	*lab.Lab
	t    *testing.T
	ctx  context.Context
	dir  string
	key  []byte
	loss float64
}

func newSite(t *testing.T, hosts int, loss float64) *site {
	return newSiteIn(t, lab.Config{Hosts: hosts, Bridge: loss > 0}, loss)
}

func newSiteIn(t *testing.T, layout lab.Config, loss float64) *site {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	l := labtest.New(t, layout)
	s := &site{Lab: l, t: t, ctx: ctx, dir: t.TempDir(), key: xnic.NewKey(), loss: loss}
	check(t, os.WriteFile(filepath.Join(s.dir, "key"), []byte(xnic.FormatKey(s.key)), 0o600))
	if loss > 0 {
		check(t, l.SetLoss(loss))
	}
	return s
}

// withAndWithoutLoss runs a test on a clean network, and on one that drops packets in each direction.
func withAndWithoutLoss(t *testing.T, hosts int, test func(*testing.T, *site)) {
	t.Run("clean", func(t *testing.T) { test(t, newSite(t, hosts, 0)) })
	t.Run("loss", func(t *testing.T) { test(t, newSite(t, hosts, 0.03)) })
}

func (s *site) addr(host int) string { return s.Hosts[host].Addr.String() + ":7400" }

// open opens an endpoint of the test's own process, on the first host.
func (s *site) open() (ep *xnic.Endpoint) {
	labtest.Do(s.t, s.Hosts[0], func() (err error) {
		ep, err = xnic.Open(xnic.Config{Addr: s.addr(0), Key: s.key, Device: xnic.DeviceXDP})
		return err
	})
	s.t.Cleanup(func() { _ = ep.Close() }) // Its peers have been killed by now.
	return ep
}

// wantPath checks that AF_XDP has carried each end's traffic, and that a lossy network has made them resend.
func (s *site) wantPath(ends ...xnic.Stats) {
	s.t.Helper()
	var resent uint64
	for _, stats := range ends {
		check(s.t, bench.CheckXDP(stats))
		resent += stats.Link.Resent
	}
	if s.loss > 0 && resent == 0 {
		s.t.Error("nothing was resent, so nothing was lost")
	}
}

// await polls until a condition returns no error.
func (s *site) await(condition func() error) {
	s.t.Helper()
	for {
		err := condition()
		if err == nil {
			return
		}
		if s.ctx.Err() != nil {
			s.t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// A process is the test's side of an agent.
type process struct {
	t   *testing.T
	cmd *exec.Cmd
	in  *json.Encoder
	out *json.Decoder
}

// start returns once an agent has taken up its role on a host.
func (s *site) start(role string, host int) *process {
	s.t.Helper()
	self, err := os.Executable()
	check(s.t, err)
	cmd := exec.CommandContext(s.ctx, self, s.addr(host))
	cmd.Dir = s.dir
	cmd.Env = []string{roleVariable + "=" + role, "XNIC_KEY_FILE=key", "XNIC_DEVICE=xdp"}
	cmd.Stderr = s.t.Output()
	stdin, err := cmd.StdinPipe()
	check(s.t, err)
	stdout, err := cmd.StdoutPipe()
	check(s.t, err)
	check(s.t, s.Hosts[host].Start(cmd))
	p := &process{t: s.t, cmd: cmd, in: json.NewEncoder(stdin), out: json.NewDecoder(stdout)}
	s.t.Cleanup(p.kill)
	check(s.t, p.ask(nil, "ready"))
	return p
}

// ask runs a command, and decodes its result into value unless that is nil.
func (p *process) ask(value any, command string, args ...string) error {
	p.t.Helper()
	check(p.t, p.in.Encode(request{command, args}))
	answer := response{Value: value}
	if err := p.out.Decode(&answer); err != nil {
		p.t.Fatalf("the agent has not answered %q: %v", command, err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	return nil
}

func (p *process) stats() (stats xnic.Stats) {
	p.t.Helper()
	check(p.t, p.ask(&stats, "stats"))
	return stats
}

// kill sends SIGKILL, and does nothing to a process that has ended.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// body returns bytes that depend on n. Most bodies fit in a packet, and every sixteenth needs many.
func body(n int) []byte {
	size := 1 + n%1000
	if n%16 == 15 {
		size += 300 << 10
	}
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(data) // It never fails.
	return data
}

// echoBodies checks the echoes of many bodies, from several goroutines at once.
func echoBodies(echo func([]byte) ([]byte, error)) error {
	const callers, calls = 4, 100
	failures := make([]error, callers)
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() { failures[i] = echoRange(echo, i*calls, calls) })
	}
	running.Wait()
	return errors.Join(failures...)
}

func echoRange(echo func([]byte) ([]byte, error), first, count int) error {
	for n := first; n < first+count; n++ {
		sent := body(n)
		got, err := echo(sent)
		if err != nil {
			return fmt.Errorf("body %d: %w", n, err)
		}
		if string(got) != string(sent) {
			return fmt.Errorf("body %d: %d bytes came back as %d others", n, len(sent), len(got))
		}
	}
	return nil
}
