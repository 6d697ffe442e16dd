package launch

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit statuses that are not a rank's own. They follow the shell and timeout(1).
const (
	statusFailed      = 1
	statusTimeout     = 124
	statusCannotRun   = 126
	statusNotFound    = 127
	statusSignalsFrom = 128
	statusHostFailed  = 255 // as ssh
)

// A Failure is what ended a job.
type Failure struct {
	Status  int    // to exit with; 0 only when a rank aborted with code 0
	Message string // names the rank and the host, where there is one

	// External says that the cause lay outside the program: a rank was killed, or a
	// host was lost. Ranks that fail at the same moment are taken to have failed because of it.
	External bool

	// Signal is what interrupted the launcher, if anything did: one of Config.Signals, or
	// SIGPIPE if the output's reader has gone.
	Signal syscall.Signal

	// TimedOut says that the job reached Config.Timeout.
	TimedOut bool
}

func (f *Failure) Error() string { return f.Message }

func failuref(status int, format string, args ...any) *Failure {
	return &Failure{Status: status, Message: fmt.Sprintf(format, args...)}
}

// interruptedf is the failure of a launcher that a signal would have killed.
func interruptedf(sig syscall.Signal, format string, args ...any) *Failure {
	f := failuref(signalStatus(sig), format, args...)
	f.Signal = sig
	return f
}

func signalStatus(sig syscall.Signal) int { return statusSignalsFrom + int(sig) }

func signalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return fmt.Sprintf("signal %d (%s)", int(sig), name)
	}
	return fmt.Sprintf("signal %d", int(sig))
}

// abortStatus keeps a code such as 256 from passing for success.
func abortStatus(code int) int {
	if status := code & 0xff; status != 0 || code == 0 {
		return status
	}
	return statusFailed
}

// describeExit completes a sentence about a process.
func describeExit(status syscall.WaitStatus) string {
	switch {
	case status.CoreDump():
		return "was killed by " + signalName(status.Signal()) + " and dumped core"
	case status.Signaled():
		return "was killed by " + signalName(status.Signal())
	}
	return fmt.Sprintf("exited with status %d", status.ExitStatus())
}
