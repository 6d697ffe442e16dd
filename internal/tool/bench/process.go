package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// labPort is free in any lab. It is fixed because each end of raw AF_XDP must know the other's beforehand.
const labPort = 7400

// A placement says where a process runs. The zero value is this host, on any CPU.
type placement struct {
	host     *lab.Host
	cpus     []int
	addr     netip.AddrPort
	isolated bool // in a new network namespace that has only loopback
}

func onHost(h *lab.Host, cpus ...int) placement {
	return placement{host: h, cpus: cpus, addr: netip.AddrPortFrom(h.Addr, labPort)}
}

// do calls f in the placement's network namespace.
func (p placement) do(f func() error) error {
	if p.host == nil {
		return f()
	}
	return p.host.Do(f)
}

func (p placement) attributes() *unix.SysProcAttr {
	// In a process group of its own the child does not get Ctrl-C. It ends when we kill it or die.
	attr := &unix.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if p.isolated {
		attr.Cloneflags = unix.CLONE_NEWNET
	}
	if p.isolated && os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// A group is the processes of one run. Its first failure kills them all and makes later calls
// do nothing, so a caller checks for errors only once, with err or wait. Its owner closes it.
type group struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	self    string
	running sync.WaitGroup
}

// A process is a member of a group. Its output may be read once it has exited.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr strings.Builder
	exited         chan struct{}

	// A worker reads and writes JSON on its standard input and output.
	requests *json.Encoder
	replies  *json.Decoder
}

func (h *Harness) newGroup() *group {
	g := &group{self: h.self}
	g.ctx, g.fail = context.WithCancelCause(h.ctx)
	return g
}

// start starts a program with env added to its environment. If socket is not nil, it becomes the
// standard input and output.
func (g *group) start(at placement, socket *os.File, env []string, argv ...string) *process {
	p := &process{cmd: exec.CommandContext(g.ctx, argv[0], argv[1:]...), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.SysProcAttr = at.attributes()
	p.cmd.WaitDelay = time.Second
	p.cmd.Stdout = &p.stdout
	p.cmd.Stderr = &p.stderr
	if socket != nil {
		p.cmd.Stdin = socket
		p.cmd.Stdout = socket
	}
	// The child inherits its affinity, so that its runtime never sees another CPU.
	if err := at.do(func() error { return affinity.Do(at.cpus, p.cmd.Start) }); err != nil {
		g.fail(err)
		return p
	}
	g.running.Go(func() {
		defer close(p.exited)
		if err := p.cmd.Wait(); err != nil {
			g.fail(fmt.Errorf("%w\n%s", err, strings.TrimSpace(p.stdout.String()+p.stderr.String())))
		}
	})
	return p
}

// startWorker starts a process that calls Work, and sends it its task.
func (g *group) startWorker(at placement, t task) *process {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		g.fail(err)
		return nil
	}
	ours := os.NewFile(uintptr(fds[0]), "worker")
	context.AfterFunc(g.ctx, func() { ours.Close() })
	theirs := os.NewFile(uintptr(fds[1]), "harness")
	defer theirs.Close()
	p := g.start(at, theirs, nil, g.self, WorkerCommand)
	p.requests = json.NewEncoder(ours)
	p.replies = json.NewDecoder(ours)
	t.Local = at.addr
	g.send(p, t)
	return p
}

// send leaves it to receive to report a worker that has died.
func (g *group) send(worker *process, request any) {
	if g.err() == nil {
		_ = worker.requests.Encode(request)
	}
}

// receive waits for a worker's next reply.
func (g *group) receive(worker *process, reply any) {
	if g.err() != nil {
		return
	}
	if err := worker.replies.Decode(reply); err != nil {
		// The worker has most likely failed, and its own message is the better error.
		_ = worker.cmd.Process.Kill()
		<-worker.exited
		g.fail(err)
	}
}

func (g *group) err() error { return context.Cause(g.ctx) }

// wait returns once all processes have exited.
func (g *group) wait() error {
	g.running.Wait()
	return g.err()
}

// close kills the processes, and returns once they are gone.
func (g *group) close() {
	g.fail(nil)
	g.running.Wait()
}

// run runs one program to its end.
func (h *Harness) run(at placement, env []string, argv ...string) (*process, error) {
	g := h.newGroup()
	defer g.close()
	p := g.start(at, nil, env, argv...)
	return p, g.wait()
}
