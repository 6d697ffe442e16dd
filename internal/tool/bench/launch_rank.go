package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/pmi"
)

// A LaunchTask is what the ranks of a timed job do.
type LaunchTask string

const (
	fenceTask   LaunchTask = "fence"
	barrierTask LaunchTask = "barrier"
	ringTask    LaunchTask = "ring"
)

// proof is what rank 0 prints, so that a launcher which starts jobs of one is found out.
func (t LaunchTask) proof(ranks int) string { return fmt.Sprintf("%s of %d\n", t, ranks) }

// LaunchRank is a rank of a job that Launch starts.
func LaunchRank(ctx context.Context, task LaunchTask, out io.Writer) error {
	if task == fenceTask {
		return fence(ctx, out)
	}
	job, err := xnic.Join(ctx, xnic.Config{})
	if err != nil {
		return err
	}
	ranks := job.Size()
	if task == ringTask {
		ranks, err = passToken(ctx, job)
	} else {
		err = job.Barrier(ctx)
	}
	if err != nil {
		return err // Close would wait for the others. The launcher ends them.
	}
	if job.Rank() == 0 {
		_, err = io.WriteString(out, task.proof(ranks))
	}
	return errors.Join(err, job.Close())
}

// fence passes the launcher's own barrier, and opens no endpoint.
func fence(ctx context.Context, out io.Writer) error {
	launcher, err := pmi.Connect(ctx)
	if err != nil {
		return err
	}
	if err = launcher.Barrier(ctx); err == nil && launcher.Rank() == 0 {
		_, err = io.WriteString(out, fenceTask.proof(launcher.Size()))
	}
	return errors.Join(err, launcher.Finalize(ctx))
}

// passToken sends a token once round the ring, and returns the hops that it has made.
func passToken(ctx context.Context, job *xnic.Job) (hops int, err error) {
	token := make([]byte, 4)
	pass := func() error {
		binary.BigEndian.PutUint32(token, uint32(hops+1))
		return job.Send(ctx, (job.Rank()+1)%job.Size(), 0, token)
	}
	if job.Rank() == 0 {
		if err := pass(); err != nil {
			return 0, err
		}
	}
	if _, err := job.Recv(ctx, (job.Rank()+job.Size()-1)%job.Size(), 0, token); err != nil {
		return 0, err
	}
	if hops = int(binary.BigEndian.Uint32(token)); job.Rank() != 0 {
		err = pass()
	}
	return hops, err
}
