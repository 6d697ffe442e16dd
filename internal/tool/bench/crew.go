package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

// A crew is a set of workers that act in step, each on a cue. One's failure ends all.
type crew struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	command []string
	hands   []*hand
}

// A hand is one worker of a crew.
type hand struct {
	cmd       *exec.Cmd
	cues      io.Writer
	replies   *json.Decoder
	complaint strings.Builder
}

func newCrew(ctx context.Context, command []string) *crew {
	c := &crew{command: command}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	return c
}

// hire starts a worker, which then waits for cues.
func (c *crew) hire(s seat, j job) (*hand, error) {
	h := &hand{cmd: exec.CommandContext(c.ctx, c.command[0], c.command[1:]...)}
	h.cmd.Stderr = &h.complaint
	cues, err := h.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := h.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := s.start(h.cmd); err != nil {
		return nil, err
	}
	h.cues, h.replies, c.hands = cues, json.NewDecoder(replies), append(c.hands, h)
	return h, json.NewEncoder(cues).Encode(j)
}

// call gives hands a cue, and returns their replies.
// After a failure, which err tells, the replies are zero.
func (c *crew) call(q cue, hands ...*hand) []reply {
	replies := make([]reply, len(hands))
	var all sync.WaitGroup
	for i, h := range hands {
		all.Go(func() {
			if json.NewEncoder(h.cues).Encode(q) != nil || h.replies.Decode(&replies[i]) != nil {
				_ = h.cmd.Process.Kill() // It has most likely ended already.
				ended := h.cmd.Wait()
				c.stop(fmt.Errorf("%s: %s", q.Step, cmp.Or(strings.TrimSpace(h.complaint.String()), fmt.Sprint(ended))))
			}
		})
	}
	all.Wait()
	return replies
}

// memory returns the sum of the hands' proportional set sizes, in bytes.
func (c *crew) memory(hands ...*hand) (bytes float64) {
	for _, h := range hands {
		var rollup procfs.ProcSMapsRollup
		process, err := procfs.NewProc(h.cmd.Process.Pid)
		if err == nil {
			rollup, err = process.ProcSMapsRollup()
		}
		if err != nil {
			c.stop(err)
		}
		bytes += float64(rollup.Pss)
	}
	return bytes
}

func (c *crew) err() error { return context.Cause(c.ctx) }

// dismiss kills the workers, and returns once they are gone.
func (c *crew) dismiss() {
	c.stop(errors.New("the crew was dismissed"))
	for _, h := range c.hands {
		_ = h.cmd.Wait() // It was killed.
	}
}
