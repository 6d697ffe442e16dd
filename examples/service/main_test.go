package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

const runMain = "SERVICE_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMain) != "" {
		main()
		return
	}
	m.Run()
}

// A site runs the example with one key file.
type site struct {
	*testing.T
	ctx     context.Context // kills the processes of a test that hangs
	keyFile string
}

func newSite(t *testing.T, key []byte) *site {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &site{T: t, ctx: ctx, keyFile: filepath.Join(t.TempDir(), "key")}
	s.writeKeyFile(xnic.FormatKey(key))
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) writeKeyFile(text string) { s.check(os.WriteFile(s.keyFile, []byte(text), 0o600)) }

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, os.Args[0], args...)
	cmd.Env = []string{runMain + "=1", "XNIC_KEY_FILE=" + s.keyFile}
	return cmd
}

// A process is a server.
type process struct {
	*site
	cmd *exec.Cmd
	log *bufio.Scanner
}

func (s *site) start(args ...string) *process {
	cmd := s.command(args...)
	stderr, err := cmd.StderrPipe()
	s.check(err)
	s.check(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // By now the test's context has killed it.
	return &process{site: s, cmd: cmd, log: bufio.NewScanner(stderr)}
}

// await returns the rest of the next line of the log that has a prefix.
func (p *process) await(prefix string) string {
	p.Helper()
	for p.log.Scan() {
		p.Log(p.log.Text())
		if rest, found := strings.CutPrefix(p.log.Text(), prefix); found {
			return rest
		}
	}
	p.Fatalf("the server has ended without saying %q", prefix)
	return ""
}

func (p *process) stop(signal os.Signal) {
	p.Helper()
	p.check(p.cmd.Process.Signal(signal))
	p.check(p.cmd.Wait())
}

func TestServerAndClient(t *testing.T) {
	s := newSite(t, xnic.NewKey())
	server := s.start("127.0.0.1:0")
	out, err := s.command("-n", "200", "127.0.0.1:0", server.await("serving on ")).CombinedOutput()
	if err != nil || !strings.HasPrefix(string(out), "200 correct replies\n") || !strings.Contains(string(out), " on 127.0.0.1:") {
		t.Errorf("the client printed %q: %v", out, err)
	}
	server.stop(os.Interrupt)
}

func TestHistogram(t *testing.T) {
	const µs = time.Microsecond
	want := "round trip: median 7µs, 99% 16µs, longest 16µs\n" +
		"<       8 µs        3 " + strings.Repeat("#", 38) + "\n" +
		"<      16 µs        0 \n" +
		"<      32 µs        1 " + strings.Repeat("#", 13) + "\n"
	if got := histogram([]time.Duration{16 * µs, 4 * µs, 7 * µs, 5 * µs}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
