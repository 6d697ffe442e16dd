package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/pmi"
)

// startRanks starts this host's ranks in the background, since that can take long on
// a busy file system.
func (a *agent) startRanks() {
	for _, number := range a.job.ranksOn(a.position.Node) {
		a.ranks = append(a.ranks, &rank{number: number, host: a.position.Name})
	}
	if a.service != nil {
		a.provision = a.service(len(a.ranks), a.getenv)
	}
	a.barrier.parts++
	a.server = pmi.NewServer(pmi.ServerConfig{
		Name: a.job.Name, Size: len(a.job.Mapping), LocalRanks: len(a.ranks), Mapping: a.job.Mapping,
		Entered: func(int) { a.post(a.entered) },
		Fence: func(puts []pmi.Pair) {
			a.post(func() {
				a.barrier.collect(puts)
				a.partFenced()
			})
		},

		AppNum:     a.job.appNum,
		Refused:    a.refused,
		Finalizing: a.providerCheck.finalizing,
	})
	var starting context.Context
	starting, a.stopStarting = context.WithCancel(a.ctx)
	a.busy++
	go func() {
		if f := a.spawnAll(starting); f != nil {
			a.post(func() { a.failed(f) })
		}
		a.post(func() { a.busy-- })
	}()
}

// getenv returns a setting for the whole host, which is that of its first rank.
func (a *agent) getenv(name string) string {
	return a.job.getenv(a.job.programOf(a.ranks[0].number), name)
}

func (a *agent) spawnAll(ctx context.Context) *Failure {
	paths, failure := a.findPrograms()
	if failure != nil {
		return failure
	}
	var cores []core
	if a.job.BindCores {
		var err error
		cores, err = allowedCores(a.getenv("XNIC_IFACE"))
		if err != nil {
			return failuref(statusFailed, "cannot find the cores of host %s: %v", a.ranks[0].host, err)
		}
	}
	for i := 0; i < len(a.ranks) && ctx.Err() == nil; i++ {
		var cpus []int
		if cores != nil {
			cpus = shareOf(cores, i, len(a.ranks))
		}
		p := a.job.programOf(a.ranks[i].number)
		if err := affinity.Do(cpus, func() error { return a.spawn(ctx, paths[p], i) }); err != nil {
			return a.cannotRun(p, err)
		}
	}
	return nil
}

// findPrograms looks up all of this host's programs, so that none starts if one is not in PATH.
func (a *agent) findPrograms() (map[*program]string, *Failure) {
	paths := make(map[*program]string)
	for _, r := range a.ranks {
		p := a.job.programOf(r.number)
		if _, found := paths[p]; found {
			continue
		}
		if err := unix.Access(p.Dir+"/.", unix.X_OK); err != nil {
			return nil, failuref(statusFailed, "cannot enter the directory %q on host %s: %v (--dir names another)", p.Dir, r.host, err)
		}
		path, err := a.job.findProgram(p)
		if err != nil {
			return nil, a.cannotRun(p, err)
		}
		paths[p] = path
	}
	return paths, nil
}

func (a *agent) cannotRun(p *program, err error) *Failure {
	status := statusCannotRun
	if errors.Is(err, fs.ErrNotExist) {
		status = statusNotFound
	}
	f := failuref(status, "cannot run %q on host %s: %v", p.Args[0], a.ranks[0].host, err)
	if p != &a.job.Programs[0] {
		f.Message += "\n" + ColonHint
	}
	return f
}

func (a *agent) spawn(ctx context.Context, path string, localRank int) error {
	r := a.ranks[localRank]
	p := a.job.programOf(r.number)
	ours, theirs, err := openPipes()
	if err != nil {
		return err
	}
	defer closeAll(theirs[:]...)
	conn, theirConn, err := openPMI()
	if err != nil {
		closeAll(ours[:]...)
		return err
	}
	defer theirConn.Close()
	g, err := startGroup(&exec.Cmd{
		Path: path, Args: p.Args, Dir: p.Dir,
		Env:   append(a.job.rankEnv(r.host, r.number, localRank, len(a.ranks)), a.provision.Env...),
		Stdin: theirs[kindStdin], Stdout: theirs[kindStdout], Stderr: theirs[kindStderr],
		ExtraFiles: []*os.File{theirConn, a.provision.File}, // A nil entry leaves its descriptor closed.
		// Pdeathsig covers the moment before startGroup has set up its pipe.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		closeAll(append(ours[:], conn)...)
		return err
	}
	a.post(func() { a.rankStarted(r, g, conn) })
	go a.superviseRank(ctx, r, g, ours, conn)
	return nil
}

// openPMI leaves the rank's end blocking, because MPICH takes EAGAIN for an error.
func openPMI() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, nil, errors.Join(err, unix.Close(fds[0]), unix.Close(fds[1]))
	}
	return os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi"), nil
}

// superviseRank is the goroutine that sees a rank to its end. ctx ends when the job is told to.
func (a *agent) superviseRank(ctx context.Context, r *rank, g *group, streams pipes, conn *os.File) {
	if r.number == 0 {
		go feedInput(a.parent, streams[kindStdin])
	} else {
		streams[kindStdin].Close()
	}
	go a.serve(ctx, r, conn)
	drained := a.copyOutput(r, streams)

	status := g.wait()
	a.post(func() { a.rankExited(r, status) })
	if ctx.Err() != nil {
		g.awaitRest() // A wrapper script dies of the signal at once, but its program is due the grace.
	}
	// The server reads what the rank had sent and then the end, whoever inherited the socket.
	_ = withFD(conn, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RDWR) })
	streams.expire()
	await(drained, linger)
	g.kill()
	<-drained
	closeAll(streams[:]...)
	a.post(func() { a.busy-- })
}

// serve listens on after a finalize, or a script's second program would wait for ever.
func (a *agent) serve(ctx context.Context, r *rank, conn *os.File) {
	err := a.answer(ctx, r, conn)
	a.post(func() { a.rankHungUp(r, err) })
	if err != nil {
		return
	}
	if n, _ := conn.Read(make([]byte, 1)); n > 0 {
		f := r.failuref(statusFailed, "used PMI after finalizing: a rank joins its job once, so give each program its own xnic run")
		a.post(func() { a.failed(f) })
	}
}

func (a *agent) copyOutput(r *rank, from pipes) (drained <-chan struct{}) {
	var copiers sync.WaitGroup
	for _, stream := range []kind{kindStdout, kindStderr} {
		w := lineWriter{alone: len(a.job.Mapping) == 1, emit: func(b []byte) bool { return a.emit(stream, b) }}
		if a.job.Label {
			w.label = fmt.Sprintf("[%d] ", r.number)
		}
		copiers.Go(func() { w.copy(&drain{pipe: from[stream]}) })
	}
	done := make(chan struct{})
	go func() {
		copiers.Wait()
		close(done)
	}()
	return done
}
