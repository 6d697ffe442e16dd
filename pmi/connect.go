package pmi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"sync/atomic"
)

// connected is set once this process has taken its place in the job.
var connected atomic.Bool

var errConnected = errors.New("pmi: this process has connected to its launcher before: a rank joins its job once, so share the first connection")

// Connect joins the job that started this process, through PMI_FD or else
// Hydra's PMI_PORT. It returns ErrNoLauncher if neither is set.
//
// A process can connect once, and its children do not inherit the connection.
func Connect(ctx context.Context) (*Client, error) {
	switch {
	case os.Getenv("PMI_FD") != "":
		return connectDescriptor(ctx)
	case os.Getenv("PMI_PORT") != "":
		return connectPort(ctx)
	}
	return nil, ErrNoLauncher
}

func connectDescriptor(ctx context.Context) (*Client, error) {
	if connected.Load() {
		return nil, errConnected
	}
	fd, fdErr := envNumber("PMI_FD")
	rank, rankErr := envNumber("PMI_RANK")
	size, sizeErr := envNumber("PMI_SIZE")
	if err := errors.Join(fdErr, rankErr, sizeErr); err != nil {
		return nil, err
	}
	if err := checkInherited(fd); err != nil {
		return nil, fmt.Errorf("pmi: PMI_FD=%d is not a connection to a launcher (%w): "+
			"a wrapper must pass the descriptor on, and a rank's child must be started without the PMI_ variables", fd, err)
	}
	if connected.Swap(true) {
		return nil, errConnected
	}
	// FileConn makes a close-on-exec copy, and the original goes.
	file := os.NewFile(uintptr(fd), "PMI_FD")
	conn, err := net.FileConn(file)
	file.Close()
	if err != nil {
		return nil, fmt.Errorf("pmi: PMI_FD=%d: %w", fd, err)
	}
	return NewClient(ctx, conn, rank, size)
}

func connectPort(ctx context.Context) (*Client, error) {
	id, err := envNumber("PMI_ID")
	if err != nil {
		return nil, err
	}
	if connected.Swap(true) {
		return nil, errConnected
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", os.Getenv("PMI_PORT"))
	if err != nil {
		connected.Store(false)
		return nil, fmt.Errorf("pmi: no launcher at PMI_PORT: %w", err)
	}
	c := newClient(conn)
	if err := c.identify(ctx, id); err != nil {
		conn.Close()
		return nil, fmt.Errorf("pmi: initack: %w", err)
	}
	return c.start(ctx)
}

// identify trades Hydra's id for a rank and size. Three lines follow the
// acknowledgement: size, rank and debug.
func (c *Client) identify(ctx context.Context, id int) error {
	if _, err := c.call(ctx, "cmd=initack pmiid="+strconv.Itoa(id), "initack"); err != nil {
		return err
	}
	into := map[string]*int{"size": &c.size, "rank": &c.rank, "debug": new(int)}
	for _, name := range []string{"size", "rank", "debug"} {
		reply, err := c.receive(ctx, "set")
		if err != nil {
			return err
		}
		if err := reply.number(name, into[name]); err != nil {
			return err
		}
	}
	return nil
}

func envNumber(name string) (int, error) {
	n, err := strconv.ParseUint(os.Getenv(name), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("pmi: %s=%q is not a number: leave the launcher's PMI_ variables as they are, or unset them all",
			name, os.Getenv(name))
	}
	return int(n), nil
}

// Launched reports whether the environment names a PMI server, without connecting to it.
func Launched() bool { return os.Getenv("PMI_FD") != "" || os.Getenv("PMI_PORT") != "" }
