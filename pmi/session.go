package pmi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"syscall"
)

// A session is the server's side of the dialogue with one rank.
type session struct {
	server   *Server
	rank     int
	requests lineReader
	replies  io.Writer
	joined   bool

	// Both are nil unless the last request was a barrier.
	released <-chan struct{} // the barrier is complete
	answered chan struct{}   // and barrier_out is written
}

func (c *session) run(ctx context.Context) error {
	for {
		line, err := c.requests.next()
		if err != nil {
			return c.lost(err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Open MPI's values hold spaces, and so do the reasons for an abort.
		request := parseMessage(line, "value", "message", "error_msg")
		if err := c.admit(request, line); err != nil {
			return err
		}
		if request["cmd"] == "finalize" {
			if finalizing := c.server.config.Finalizing; finalizing != nil {
				finalizing(c.rank)
			}
			c.reply("cmd=finalize_ack rc=0")
			return nil
		}
		if err := c.handle(ctx, request, line); err != nil {
			return err
		}
	}
}

// admit returns an error if the request ends the session or is out of turn.
func (c *session) admit(request message, line string) error {
	if request["cmd"] == "abort" {
		return abortOf(request)
	}
	if !c.joined && request["cmd"] != "init" {
		return fmt.Errorf("pmi: the rank sent %.80q before init: only a PMI-1 client may write to PMI_FD", line)
	}
	if c.released == nil {
		return nil
	}
	select {
	case <-c.released:
		<-c.answered
		c.released = nil
		c.answered = nil
		return nil
	default:
		return fmt.Errorf("pmi: the rank sent %.80q during a barrier: PMI allows one request at a time", line)
	}
}

func (c *session) handle(ctx context.Context, request message, line string) error {
	switch {
	case request["cmd"] == "init":
		return c.join(request["pmi_version"])
	case request["cmd"] == "barrier_in":
		c.enterBarrier(ctx)
		return nil
	case request["mcmd"] == "spawn":
		return c.refuseSpawn()
	}
	reply, known := c.server.answer(c.rank, request)
	if !known {
		return fmt.Errorf("pmi: the rank sent %.80q, which is not a PMI-1.1 request", line)
	}
	c.reply(reply)
	return nil
}

// join reports version 1.1 whatever the subversion asked for: given 1.2, MPICH 5
// would use group barriers.
func (c *session) join(version string) error {
	if version != "1" {
		c.reply("cmd=response_to_init rc=-1 pmi_version=1 pmi_subversion=1")
		return fmt.Errorf("pmi: the rank asks for PMI version %.20q and only 1 is served: "+
			"link it with a PMI-1 library, as MPICH is by default", version)
	}
	c.joined = true
	c.reply("cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1")
	return nil
}

// enterBarrier leaves the waiting to a goroutine, so that the session goes on
// reading and sees at once if the rank aborts or dies.
func (c *session) enterBarrier(ctx context.Context) {
	config := &c.server.config
	if config.Entered != nil {
		config.Entered(c.rank)
	}
	released, puts, last := c.server.enter()
	answered := make(chan struct{})
	c.released = released
	c.answered = answered
	go func() {
		defer close(answered)
		if last {
			config.Fence(puts)
		}
		select {
		case <-released:
			c.reply("cmd=barrier_out rc=0")
		case <-ctx.Done():
		}
	}()
}

// refuseSpawn skips one executable's block, which has a field on each line.
// Only the last block of a request is answered.
func (c *session) refuseSpawn() error {
	var total, sofar string
	for {
		line, err := c.requests.next()
		if err != nil {
			return c.lost(err)
		}
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch key {
		case "totspawns":
			total = value
		case "spawnssofar":
			sofar = value
		case "endcmd":
			if sofar == total {
				c.server.config.Refused(c.rank, "spawn")
				c.reply("cmd=spawn_result rc=-1 msg=not_supported")
			}
			return nil
		}
	}
}

// reply ignores a failed write. The rank has gone, and the next read tells how:
// it may have left an abort behind.
func (c *session) reply(line string) {
	_, _ = io.WriteString(c.replies, line+"\n")
}

// lost interprets a failed read. A socket that is closed with a reply unread
// gives a reset, not EOF.
func (c *session) lost(err error) error {
	gone := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	switch {
	case gone && !c.joined:
		return ErrUnused
	case c.joined && (gone || errors.Is(err, io.ErrUnexpectedEOF)):
		return ErrNoFinalize
	}
	return fmt.Errorf("pmi: reading the rank's request: %w", err)
}

// abortOf reads MPICH's field names and Flux's.
func abortOf(request message) *AbortError {
	abort := &AbortError{Code: 1, Message: request["message"] + request["error_msg"]}
	for _, name := range []string{"exit_code", "exitcode"} {
		if code, err := strconv.Atoi(request[name]); err == nil {
			abort.Code = code
		}
	}
	// MPICH 4.3 escapes spaces with a backslash, and Client as in a URL.
	if strings.Contains(abort.Message, " ") {
		abort.Message = strings.ReplaceAll(abort.Message, `\ `, " ")
	} else if text, err := url.PathUnescape(abort.Message); err == nil {
		abort.Message = text
	}
	return abort
}
