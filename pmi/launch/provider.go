package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/pmi"
)

// engineFile is loaded when a program opens a domain of the provider, and stays loaded.
const engineFile = "libxnic-engine.so"

// A providerCheck wraps the PMI connection of rank 0, to check that its process has loaded the provider.
// An MPI without libfabric ignores the job's settings, and would seem to run over xnic.
type providerCheck struct {
	*os.File
	writerPID int32 // the process that wrote last, which may be far below a wrapper script
	bypassed  bool
}

func (w *providerCheck) Read(p []byte) (n int, err error) {
	raw, err := w.SyscallConn()
	if err != nil {
		return 0, err
	}
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	size := 0
	waitErr := raw.Read(func(fd uintptr) bool {
		n, size, _, _, err = unix.Recvmsg(int(fd), p, control, 0)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := errors.Join(waitErr, err); err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) > 0 {
		if sender, err := unix.ParseUnixCredentials(&messages[0]); err == nil {
			w.writerPID = sender.Pid
		}
	}
	return n, nil
}

// finalizing is called while a rank waits for an answer. The libraries of a program
// with file capabilities cannot be listed, so it passes the check.
func (w *providerCheck) finalizing(rank int) {
	if rank != 0 || w.File == nil {
		return
	}
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", w.writerPID))
	w.bypassed = len(maps) > 0 && !bytes.Contains(maps, []byte(engineFile))
}

// warning returns a line or nothing, given what Serve has returned.
func (w *providerCheck) warning(served error) []byte {
	switch {
	case errors.Is(served, pmi.ErrUnused):
		return warningf("rank 0 never joined the job, so it sent nothing over xnic")
	case served == nil && w.bypassed:
		return warningf("the job did not run over xnic, since rank 0 never opened the provider: use an MPICH that was built with ch4:ofi")
	}
	return nil
}

// answer is Serve, with a providerCheck where one is due. ctx ends when the job is told to.
func (a *agent) answer(ctx context.Context, r *rank, conn *os.File) error {
	if !a.job.CheckProvider || r.number != 0 {
		return a.server.Serve(r.number, conn)
	}
	if err := withFD(conn, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1) }); err != nil {
		return err
	}
	a.providerCheck.File = conn
	err := a.server.Serve(r.number, &a.providerCheck)
	if line := a.providerCheck.warning(err); line != nil && ctx.Err() == nil {
		a.emit(kindStderr, line)
	}
	return err
}
