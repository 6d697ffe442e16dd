package launch

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// linger is how long the descendants of a process that has exited may keep its pipes.
const linger = time.Second

// pipes are one side of a process's standard streams, indexed by their kind.
type pipes [streams]*os.File

func openPipes() (ours, theirs pipes, err error) {
	for s := range streams {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(ours[:s]...)
			closeAll(theirs[:s]...)
			return pipes{}, pipes{}, err
		}
		ours[s] = r
		theirs[s] = w
	}
	ours[kindStdin], theirs[kindStdin] = theirs[kindStdin], ours[kindStdin]
	return ours, theirs, nil
}

// expire makes the drains of the output end soon, even if a descendant holds the pipes.
func (p pipes) expire() {
	for _, f := range p[kindStdout:] {
		_ = f.SetReadDeadline(time.Now().Add(linger)) // It may be closed already.
	}
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

// A drain reads a pipe until its end. When the pipe's deadline passes, it still reads
// what the pipe then holds, so a slow consumer loses nothing that was written in time.
type drain struct {
	pipe *os.File
	rest io.Reader // set once the deadline has passed
}

func (d *drain) Read(p []byte) (int, error) {
	if d.rest != nil {
		return d.rest.Read(p)
	}
	n, err := d.pipe.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	var held int
	err = withFD(d.pipe, func(fd int) (err error) {
		held, err = unix.IoctlGetInt(fd, unix.TIOCINQ)
		return err
	})
	if err := errors.Join(err, d.pipe.SetReadDeadline(time.Time{})); err != nil {
		return 0, err
	}
	d.rest = io.LimitReader(d.pipe, int64(held))
	return d.rest.Read(p)
}

// withFD lends out a descriptor, and leaves its mode alone.
func withFD(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

// await reports whether done was closed within the limit.
func await(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
