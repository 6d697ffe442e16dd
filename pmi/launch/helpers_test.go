package launch_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// hangTimeout only turns a hang into a failure.
const hangTimeout = time.Minute

// The command as users build it, and this program, which doubles as a rank.
var xnic, self string

func TestMain(m *testing.M) {
	run := func() error { return buildAndRun(m) }
	if len(os.Args) > 2 && os.Args[1] == "rank" {
		run = func() error { return rankMain(os.Args[2:]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "it's $a launcher") // Every login has to quote this.
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if self, err = os.Executable(); err != nil {
		return err
	}
	xnic = filepath.Join(dir, "xnic")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", xnic, "../../cmd/xnic")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hangTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A transcript can be read while a process writes it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) sortedLines() []string { return slices.Sorted(strings.Lines(s.String())) }

// A run is one xnic run, in a directory of its own.
type run struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
}

// prepare gives the run a remote shell that, like ssh, leaves its command out of the
// caller's reach, with a host's own environment.
func prepare(t *testing.T, args ...string) *run {
	r := prepareBare(t, append([]string{"--rsh", "sh -e '../remote shell'"}, args...)...)
	r.login("")
	return r
}

func prepareBare(t *testing.T, args ...string) *run {
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	t.Cleanup(cancel)
	r := &run{Cmd: exec.CommandContext(ctx, xnic, append([]string{"run"}, args...)...), t: t}
	r.Dir = filepath.Join(t.TempDir(), "work")
	check(t, os.Mkdir(r.Dir, 0o755))
	r.Env = []string{"PATH=" + os.Getenv("PATH")}
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	return r
}

// login has the remote shell run a script first, with the host in $1.
func (r *run) login(script string) *run {
	script += "\n" + `exec env -i PATH="$PATH" HOME="/home/$1" FROM_LOGIN=1 setsid -w sh -c "exec $2"` + "\n"
	check(r.t, os.WriteFile(filepath.Join(r.Dir, "../remote shell"), []byte(script), 0o644))
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	check(r.t, r.Start())
	return r
}

// expect finishes the run, and checks its status and that its errors hold each text.
func (r *run) expect(status int, texts ...string) *run {
	r.t.Helper()
	if r.Process == nil {
		r.start()
	}
	_ = r.Wait() // The status is checked below.
	if r.shellStatus() != status {
		r.t.Fatalf("%v, want status %d\n%s", r.ProcessState, status, &r.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.stderr.String(), text) {
			r.t.Errorf("the errors lack %q:\n%s", text, &r.stderr)
		}
	}
	return r
}

// shellStatus is what a shell would have in $?.
func (r *run) shellStatus() int {
	if sig := r.killedBy(); sig > 0 {
		return 128 + int(sig)
	}
	return r.ProcessState.ExitCode()
}

func (r *run) killedBy() syscall.Signal { return r.ProcessState.Sys().(syscall.WaitStatus).Signal() }

func (r *run) expectLines(want ...string) {
	r.t.Helper()
	if got := strings.Join(r.stdout.sortedLines(), ""); got != strings.Join(want, "\n")+"\n" {
		r.t.Errorf("printed %q, want %q", got, want)
	}
}

func (r *run) signal(sig syscall.Signal) { check(r.t, r.Process.Signal(sig)) }

// proceed lets go whatever waits in awaitGo.
func (r *run) proceed() { check(r.t, os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o644)) }

func (r *run) awaitFile(name string) (text string) {
	r.t.Helper()
	eventually(r.t, name+" is written", func() bool {
		data, _ := os.ReadFile(filepath.Join(r.Dir, name)) // It may not be there yet.
		text = string(data)
		return strings.HasSuffix(text, "\n")
	})
	return text
}

const (
	// enrol starts a descendant, and records it with its rank and its agent.
	enrol = `sleep 100 >/dev/null 2>&1 3>&- & echo $$ $! $PPID >pids.$PMI_RANK; `
	// awaitGo holds a rank or a login until the test says to proceed.
	awaitGo = `until [ -e go ]; do sleep 0.05; done; `
)

type family struct{ rank, descendant, agent int }

// families waits for the ranks to enrol.
func (r *run) families(ranks int) []family {
	r.t.Helper()
	all := make([]family, ranks)
	for i := range all {
		_, err := fmt.Sscan(r.awaitFile("pids."+strconv.Itoa(i)), &all[i].rank, &all[i].descendant, &all[i].agent)
		check(r.t, err)
	}
	return all
}

// state returns a process's letter in ps, and Z for one that is gone.
func state(pid int) byte {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 'Z'
	}
	return stat[bytes.LastIndexByte(stat, ')')+2]
}

func expectDead(t *testing.T, families ...family) {
	t.Helper()
	for _, f := range families {
		eventually(t, fmt.Sprintf("%+v are dead", f), func() bool {
			return state(f.rank) == 'Z' && state(f.descendant) == 'Z' && state(f.agent) == 'Z'
		})
	}
}

// sevenHosts make the tree h1(h2(h3) h4) h5(h6) h7.
const sevenHosts = "--hosts=h[1-7]"
