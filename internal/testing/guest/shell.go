package guest

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"

	"github.com/vishvananda/netns"
)

// The shell has a connection for each command. The client sends the words, and then
// standard input as it is. The server sends reports.
const (
	shellArgument = "xnic-guest-shell"
	serveArgument = "xnic-guest-serve"
	readyLine     = "the guest takes commands"

	exitNoStatus = 255 // as ssh: the command was killed, or never ran
)

// A report is some of a command's output, or its end.
type report struct {
	Stdout, Stderr []byte
	Ended          bool
	Status         int
}

// Both ends of the shell are copies of whichever program booted the guest.
func init() {
	var err error
	status := exitNoStatus
	switch {
	case len(os.Args) == 2 && os.Args[1] == serveArgument && os.Getpid() == 1:
		err = serve()
	case len(os.Args) > 3 && os.Args[1] == shellArgument:
		status, err = call(os.Args[2], os.Args[3:])
	default:
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[1], err)
	}
	os.Exit(status)
}

func call(qemuPID string, words []string) (status int, err error) {
	conn, err := dial(qemuPID)
	if err != nil {
		return exitNoStatus, err
	}
	if err := gob.NewEncoder(conn).Encode(words); err != nil {
		return exitNoStatus, err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin) // the command need not read it all
		_ = conn.CloseWrite()
	}()
	reports := gob.NewDecoder(conn)
	for {
		var r report
		if err := reports.Decode(&r); err != nil {
			return exitNoStatus, err
		}
		if r.Ended {
			return r.Status, nil
		}
		_, stdoutErr := os.Stdout.Write(r.Stdout)
		_, stderrErr := os.Stderr.Write(r.Stderr)
		if err := errors.Join(stdoutErr, stderrErr); err != nil {
			return exitNoStatus, err
		}
	}
}

// dial moves the thread, for good, to where the control network is.
func dial(qemuPID string) (*net.TCPConn, error) {
	ns, err := netns.GetFromPath("/proc/" + qemuPID + "/ns/net")
	if err != nil {
		return nil, fmt.Errorf("the guest has ended: %w", err)
	}
	runtime.LockOSThread()
	if err := netns.Set(ns); err != nil {
		return nil, err
	}
	return net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(shellAddr)))
}

func serve() error {
	listener, err := net.Listen("tcp", shellAddr)
	if err != nil {
		return err
	}
	fmt.Println(readyLine)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go answer(conn)
	}
}

func answer(conn net.Conn) {
	defer conn.Close()
	input := bufio.NewReader(conn)
	reports := gob.NewEncoder(conn)
	err := run(input, reports)
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode() & exitNoStatus
	} else if err != nil {
		status = exitNoStatus
		fmt.Fprintln(stderr{reports: reports}, err)
	}
	_ = reports.Encode(report{Ended: true, Status: status}) // the client may have gone
	// To close with input unread would reset the connection, and lose the report.
	_, _ = io.Copy(io.Discard, conn)
}

func run(input *bufio.Reader, reports *gob.Encoder) error {
	var words []string
	if err := gob.NewDecoder(input).Decode(&words); err != nil {
		return err
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdout = stdout{reports: reports}
	cmd.Stderr = stderr{reports: reports}
	stdin, err := cmd.StdinPipe() // with cmd.Stdin, Run would wait for the end of the input
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(stdin, input)
	}()
	return cmd.Run()
}

// These turn writes into reports. An encoder is safe for concurrent use.
type stdout struct{ reports *gob.Encoder }
type stderr struct{ reports *gob.Encoder }

func (s stdout) Write(p []byte) (int, error) { return len(p), s.reports.Encode(report{Stdout: p}) }
func (s stderr) Write(p []byte) (int, error) { return len(p), s.reports.Encode(report{Stderr: p}) }
