// Command kv is a key-value store on remote reads. Each rank keeps rewriting some keys,
// while it reads and checks those of the next rank.
//
//	xnic run -n 4 ./kv
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/xnic-net/xnic"
)

const (
	keysPerRank = 16
	rounds      = 20
	valueSize   = 200
)

func main() {
	log.SetFlags(0)
	ctx, stopServing := context.WithCancel(context.Background())
	job, err := xnic.Join(ctx, xnic.Config{})
	if err != nil {
		log.Fatal(err)
	}
	abortOn := func(err error) {
		if err != nil {
			log.Print(err)
			log.Fatal(job.Abort(1, "the store failed"))
		}
	}
	s, err := newStore(ctx, job)
	abortOn(err)
	go func() {
		if err := s.serve(ctx); ctx.Err() == nil {
			abortOn(err)
		}
	}()
	abortOn(exercise(ctx, job, s))
	stopServing() // Reads need no server, and Close answers them until all ranks are done.
	if err := job.Close(); err != nil {
		log.Fatal(err)
	}
}

func keyOf(rank, i int) string { return fmt.Sprintf("rank %d, key %d", rank, i) }
func valueOf(round int) []byte { return bytes.Repeat([]byte{byte(round)}, valueSize) }

func exercise(ctx context.Context, job *xnic.Job, s *store) error {
	next := (job.Rank() + 1) % job.Size()
	var seen [keysPerRank]int
	for round := 1; round <= rounds; round++ {
		for i := range keysPerRank {
			err := s.set(ctx, keyOf(job.Rank(), i), valueOf(round))
			if err != nil {
				return err
			}
			seen[i], err = check(ctx, s, keyOf(next, i), seen[i])
			if err != nil {
				return err
			}
		}
	}
	if err := job.Barrier(ctx); err != nil {
		return err
	}
	for i := range keysPerRank {
		if _, err := check(ctx, s, keyOf(next, i), rounds); err != nil {
			return err
		}
	}
	if job.Rank() == 0 {
		fmt.Printf("%d ranks share %d keys\nrank 0 uses %s\n", job.Size(), job.Size()*keysPerRank, job.Info())
	}
	return nil
}

// check wants a key's value to be all of one round, no earlier than oldest, and returns
// that round. Round 0 is before the key is set.
func check(ctx context.Context, s *store, key string, oldest int) (round int, err error) {
	value, found, err := s.get(ctx, key)
	if err != nil {
		return 0, err
	}
	if len(value) > 0 {
		round = int(value[0])
	}
	if round < oldest || found && !bytes.Equal(value, valueOf(round)) {
		return 0, fmt.Errorf("%q holds %v, after round %d", key, value, oldest)
	}
	return round, nil
}
