package pmi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// call makes one request, which the launcher must grant.
func (c *Client) call(ctx context.Context, request, want string) (message, error) {
	reply, err := c.exchange(ctx, request, want)
	if err != nil {
		return nil, err
	}
	return reply, reply.refusal()
}

// exchange sends a request and reads its reply, whose command must be want.
// Once one has gone wrong, the next line could answer anything, so none follows.
func (c *Client) exchange(ctx context.Context, request, want string) (reply message, err error) {
	if len(request) >= maxRequest {
		return nil, fmt.Errorf("the request takes %d bytes and Slurm reads %d: use PutBytes for long values", len(request)+1, maxRequest)
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if c.failure != nil {
		return nil, fmt.Errorf("the connection is unusable since an earlier request failed: %w", c.failure)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	err = c.send(ctx, request)
	if err == nil {
		reply, err = c.receive(ctx, want)
	}
	c.failure = err
	return reply, err
}

// send writes a request with a single write, as Slurm requires.
func (c *Client) send(ctx context.Context, request string) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	defer interruptOn(ctx, c.conn.SetWriteDeadline)()
	if _, err := io.WriteString(c.conn, request+"\n"); err != nil {
		return explain(ctx, err)
	}
	return nil
}

func (c *Client) receive(ctx context.Context, want string) (message, error) {
	defer interruptOn(ctx, c.conn.SetReadDeadline)()
	line, err := c.replies.next()
	if err != nil {
		return nil, explain(ctx, err)
	}
	// No field takes the rest of the line: Hydra 4.1 adds found=TRUE after value.
	reply := parseMessage(line)
	if reply["cmd"] != want {
		return nil, fmt.Errorf("the launcher sent %.80q where cmd=%s was due", line, want)
	}
	return reply, nil
}

// interruptOn makes a deadline expire when ctx ends. The function that it
// returns ends the arrangement, and leaves no deadline set.
func interruptOn(ctx context.Context, setDeadline func(time.Time) error) (undo func()) {
	expired := make(chan struct{})
	// Setting a deadline fails only on a closed connection, as I/O then does.
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Unix(1, 0))
		close(expired)
	})
	return func() {
		if !stop() {
			<-expired
			_ = setDeadline(time.Time{})
		}
	}
}

// explain names the cause of a failed read or write.
func explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, net.ErrClosed):
		return ErrClosed
	}
	return fmt.Errorf("lost the launcher, which may have ended the job: %w", err)
}
