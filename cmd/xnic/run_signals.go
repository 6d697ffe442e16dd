package main

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// interruptIgnored says that the process began with SIGINT ignored, as a script's background
// command does. It is read before main asks for that signal.
var interruptIgnored = signal.Ignored(syscall.SIGINT)

// catchSignals returns the signals that are the job's to handle. Those that the caller
// had ignored stay so.
func catchSignals() chan os.Signal {
	// Caught, SIGPIPE turns into an error from the write, and the job ends in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP)
	if interruptIgnored {
		// A shell ignores both together. Go does not tell whether SIGQUIT was ignored.
		signal.Ignore(syscall.SIGINT, syscall.SIGQUIT)
	} else {
		signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT)
	}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

// dieOf ends the process by the signal that interrupted it. A shell stops a script at
// Ctrl-C only if the command died so, and not if it exited with 130. dieOf returns for
// other signals, which Go would ignore or answer with a stack trace.
func dieOf(sig syscall.Signal) {
	if sig != syscall.SIGINT && sig != syscall.SIGTERM && sig != syscall.SIGHUP {
		return
	}
	if os.Getpid() == 1 {
		return // The first process of a container cannot kill itself.
	}
	signal.Reset(sig)
	// Sent to this very thread, the signal takes effect before the call returns.
	runtime.LockOSThread()
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), sig)
}
