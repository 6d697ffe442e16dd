package pmi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"sync"
	"time"
)

// abortTimeout keeps Abort from hanging on a launcher that no longer reads.
const abortTimeout = 5 * time.Second

// A Client is one rank's connection to its launcher.
//
// It is safe for concurrent use. PMI allows one request at a time, so calls
// other than Abort and Close wait their turn. If a context ends in the middle
// of a request, the reply is still owed: all later requests fail, and only
// Abort and Close remain.
type Client struct {
	conn       net.Conn
	rank, size int
	name       string // of the job's store, echoed in every put and get
	keyMax     int    // like valueMax, counts C's terminating NUL
	valueMax   int

	writing sync.Mutex // orders Abort with the request in progress

	turn    chan struct{} // holds a token during a request, and guards what follows
	replies lineReader
	failure error
}

// NewClient introduces a rank to the server at the other end of conn. It takes
// over conn, and closes it on failure.
func NewClient(ctx context.Context, conn net.Conn, rank, size int) (*Client, error) {
	c := newClient(conn)
	c.rank = rank
	c.size = size
	return c.start(ctx)
}

func newClient(conn net.Conn) *Client {
	return &Client{conn: conn, turn: make(chan struct{}, 1), replies: newLineReader(conn)}
}

func (c *Client) start(ctx context.Context) (*Client, error) {
	if err := c.handshake(ctx); err != nil {
		c.conn.Close()
		return nil, fmt.Errorf("pmi: init: %w", err)
	}
	return c, nil
}

func (c *Client) handshake(ctx context.Context) error {
	if c.rank < 0 || c.rank >= c.size || c.size > maxSize {
		return fmt.Errorf("there is no rank %d in a job of %d, or the job is above the limit of %d", c.rank, c.size, maxSize)
	}
	// Slurm and Hydra 4.0 know this line only in exactly this form.
	if _, err := c.call(ctx, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	maxes, err := c.call(ctx, "cmd=get_maxes", "maxes")
	if err != nil {
		return err
	}
	err = errors.Join(maxes.number("keylen_max", &c.keyMax), maxes.number("vallen_max", &c.valueMax))
	if err != nil {
		return err
	}
	store, err := c.call(ctx, "cmd=get_my_kvsname", "my_kvsname")
	if err != nil {
		return err
	}
	c.name = store["kvsname"]
	if c.name == "" {
		return errors.New("the launcher sent no kvsname")
	}
	return nil
}

// number stores a numeric field of a reply in into.
func (m message) number(name string, into *int) error {
	n, err := strconv.ParseUint(m[name], 10, 31)
	if err != nil {
		return fmt.Errorf("the launcher sent %s=%q, which is not a number", name, m[name])
	}
	*into = int(n)
	return nil
}

// Rank returns this process's place in the job, from 0 to Size()-1.
func (c *Client) Rank() int { return c.rank }

// Size returns the number of ranks in the job.
func (c *Client) Size() int { return c.size }

// Barrier waits until every rank has called it. What any rank put before it can
// be read after it.
func (c *Client) Barrier(ctx context.Context) error {
	if _, err := c.call(ctx, "cmd=barrier_in", "barrier_out"); err != nil {
		return fmt.Errorf("pmi: barrier: %w", err)
	}
	return nil
}

// Abort asks the launcher to end the job with an exit status, which Slurm
// ignores. It returns once the request is written, and works while another call
// is blocked. A message is cut to fit one request.
func (c *Client) Abort(code int, message string) error {
	request := "cmd=abort exitcode=" + strconv.Itoa(code)
	if message != "" {
		request += " message="
	}
	for _, r := range message {
		// Spaces and backslashes would upset Hydra's parser.
		escaped := url.PathEscape(string(r))
		if len(request)+len(escaped) >= maxRequest {
			break
		}
		request += escaped
	}
	ctx, cancel := context.WithTimeout(context.Background(), abortTimeout)
	defer cancel()
	if err := c.send(ctx, request); err != nil {
		return fmt.Errorf("pmi: abort: %w", err)
	}
	return nil
}

// Finalize tells the launcher that this rank is done, and closes the connection
// whether or not that succeeds. Launchers end a job whose rank leaves without it.
func (c *Client) Finalize(ctx context.Context) error {
	defer c.conn.Close()
	if _, err := c.call(ctx, "cmd=finalize", "finalize_ack"); err != nil {
		return fmt.Errorf("pmi: finalize: %w", err)
	}
	return nil
}

// Close drops the connection without finalizing, and unblocks any call. After
// Finalize or Close it does nothing.
func (c *Client) Close() error {
	if err := c.conn.Close(); err != nil && !errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("pmi: close: %w", err)
	}
	return nil
}
