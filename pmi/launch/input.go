package launch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// inputPoll is how often a wait for input checks that it is still wanted.
const inputPoll = 100 * time.Millisecond

// forwardInput sends the input to the host of rank 0, as fast as that rank reads it.
func (l *launcher) forwardInput(in *os.File) {
	first := l.children[slices.IndexFunc(l.children, func(c *child) bool { return c.sites[0].Node == 0 })]
	select {
	case <-first.assigned:
	case <-l.ctx.Done():
		return
	}
	link := first.link
	buf := make([]byte, maxLine)
	for in != nil && awaitInput(link.ctx, in) {
		n, err := in.Read(buf)
		if n > 0 && !link.write(kindStdin, bytes.Clone(buf[:n])) {
			break
		}
		if errors.Is(err, io.EOF) || errors.Is(err, unix.EBADF) { // nohup leaves an input that is open for writing only.
			break
		}
		if err != nil { // Rank 0 must not take a part of its input for the whole.
			l.post(func() { l.end(failuref(statusFailed, "cannot read the job's input: %v", err), unix.SIGTERM) })
			return
		}
	}
	link.write(kindStdin, nil)
}

// awaitInput waits until a read will neither block nor stop the process.
func awaitInput(ctx context.Context, in *os.File) (ready bool) {
	for !ready && ctx.Err() == nil {
		err := withFD(in, func(fd int) error {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(inputPoll.Milliseconds()))
			ready = n > 0
			if ready && inBackground(fd) {
				ready = false
				time.Sleep(inputPoll)
			}
			return err
		})
		if err != nil && !errors.Is(err, unix.EINTR) {
			return false
		}
	}
	return ctx.Err() == nil
}

// inBackground reports whether fd is our terminal, and is another job's to read.
func inBackground(fd int) bool {
	foreground, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return err == nil && int(foreground) != unix.Getpgrp()
}

// feedInput passes the launcher's input on to rank 0.
func feedInput(parent *link, pipe *os.File) {
	defer pipe.Close()
	parent.consume(kindStdin, func(chunk []byte) bool {
		_, err := pipe.Write(chunk)
		return err == nil && len(chunk) > 0
	})
}
